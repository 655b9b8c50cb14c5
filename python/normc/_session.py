"""A model's prepared plans, and the ways to run one."""

import ctypes
import functools
import itertools
import json
from collections.abc import Sequence

from normc import _runtime
from normc._device import Device, aligned
from normc._overflow import is_in_f16, refuse_overflow
from normc._ports import Port, Shape, bytes_of, check_shape

MOST_PLANS = 32


class Plan:
    """A model prepared for one set of input shapes. Buffers are contiguous, given by address."""

    def __init__(self, session: "Session", shapes: Sequence[Shape]) -> None:
        for port, shape in zip(session.inputs, shapes, strict=True):
            check_shape(port, shape)
        prepared = _runtime.Plan(session.context, session.library, shapes)
        self._device, self._ports = session.device, (session.inputs, session.outputs)
        self._may_overflow = session.is_f16
        # Takes the inputs, outputs, workspace and stream. All but the stream are on the device.
        self.run = prepared.run
        self.workspace_bytes = prepared.workspace_bytes
        self.output_shapes = tuple(map(tuple, prepared.output_shapes))
        self.input_bytes = tuple(map(bytes_of, session.inputs, shapes))
        self.output_bytes = tuple(map(bytes_of, session.outputs, self.output_shapes))

    def run_and_wait(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        """On stream 0, for buffers on the device."""
        workspace = self._device.scratch(self.workspace_bytes + 1)
        self.run(inputs, outputs, workspace, 0)
        if self._device.is_cuda:
            # A copy is how the C API waits for stream 0.
            byte = ctypes.c_char()
            self._device.context.copy_to_host(ctypes.addressof(byte), workspace, 1)

    def run_from_host(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        """For buffers on the host, which a GPU needs copies of."""
        (self._run_on_copies if self._device.is_cuda else self.run_and_wait)(inputs, outputs)
        if self._may_overflow:
            refuse_overflow(
                list(zip(self._ports[0], inputs, self.input_bytes, strict=True)),
                list(zip(self._ports[1], outputs, self.output_bytes, strict=True)),
            )

    def _run_on_copies(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        sizes = (self.workspace_bytes, *self.input_bytes, *self.output_bytes)
        *offsets, total = itertools.accumulate(map(aligned, sizes))
        workspace, context = self._device.scratch(total), self._device.context
        staged = [workspace + offset for offset in offsets]
        sources, results = staged[: len(inputs)], staged[len(inputs) :]
        for source, host, size in zip(sources, inputs, self.input_bytes, strict=True):
            context.copy_to_device(source, host, size)
        self.run(sources, results, workspace, 0)
        for result, host, size in zip(results, outputs, self.output_bytes, strict=True):
            context.copy_to_host(host, result, size)


class Session:
    """A context with one model's plans, for one thread at a time.

    A context keeps the weights of every model that it has run, so models do not share one.
    """

    def __init__(
        self,
        device: Device,
        library: _runtime.Library,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
    ) -> None:
        self.device, self.library, self.inputs, self.outputs = device, library, inputs, outputs
        self._plans: dict[tuple[Shape, ...], Plan] = {}

    @functools.cached_property
    def context(self) -> _runtime.Context:
        return self.device.new_context()

    @functools.cached_property
    def is_f16(self) -> bool:
        plan = json.loads(self.library.description)
        return is_in_f16(plan.get("precision"), is_cuda=plan.get("device") == "cuda")

    def has_prepared(self, shapes: tuple[Shape, ...]) -> bool:
        return shapes in self._plans

    def prepare(self, shapes: tuple[Shape, ...]) -> Plan:
        # The most recently used comes last.
        plan = self._plans.pop(shapes) if shapes in self._plans else Plan(self, shapes)
        self._plans[shapes] = plan
        if len(self._plans) > MOST_PLANS:
            del self._plans[next(iter(self._plans))]
        return plan
