"""A ctypes binding of NormRuntime.h that runs on torch tensors and torch's current stream.

Buffers are physical: `pack` and `unpack` go between them and logical N, C, spatial tensors.
"""

import ctypes as c
import enum
import json
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

DEFAULT_BUILD = Path(__file__).resolve().parent.parent / "build"
DYNAMIC = -1

_TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int8, torch.int32)
_TYPE_NAMES = ("f32", "f16", "bf16", "int8", "int32")

Status = enum.IntEnum(
    "Status",
    "OK INVALID_ARGUMENT UNSUPPORTED UNAVAILABLE OUT_OF_MEMORY SHORT_WORKSPACE BAD_LIBRARY "
    "BACKEND_FAILURE",
    start=0,
)
Layout = enum.IntEnum("Layout", "LINEAR CHANNEL_LAST CHANNEL_LAST_8 BLOCKED_4 BLOCKED_32", start=0)
Act = enum.IntEnum("Act", "IDENTITY RELU LEAKY_RELU HARDSWISH SILU SIGMOID TANH", start=0)
Binary = enum.IntEnum("Binary", "UNARY ADD SUB MUL DIV PRELU", start=0)
PadMode = enum.IntEnum("PadMode", "CONSTANT REFLECT EDGE WRAP", start=0)
Sampling = enum.IntEnum("Sampling", "FLOOR CEIL HALF_DOWN HALF_UP LINEAR", start=0)
Coordinates = enum.IntEnum(
    "Coordinates", "ASYMMETRIC HALF_PIXEL PYTORCH_HALF_PIXEL ALIGN_CORNERS", start=0
)
PoolKind = enum.IntEnum("PoolKind", "MAX AVERAGE AVERAGE_WITH_PADDING", start=0)
EpsilonPlace = enum.IntEnum("EpsilonPlace", "IN_ROOT AFTER_ROOT AS_FLOOR", start=0)

_BLOCKED = (Layout.BLOCKED_4, Layout.BLOCKED_32)


class NormError(RuntimeError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = Status(status)


@dataclass(frozen=True)
class Spec:
    """A NormTensor."""

    sizes: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    layout: Layout = Layout.LINEAR
    scale: float = 0
    zero_point: int = 0
    codes: tuple[int, int] = (0, 0)
    zero_padded: bool = False

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(tuple(tensor.shape), tensor.dtype)

    @property
    def vector_width(self) -> int:
        return (1, 1, 8, 4, 32)[self.layout]

    @property
    def physical_sizes(self) -> tuple[int, ...]:
        if self.layout == Layout.LINEAR:
            return self.sizes
        batch, channels, *spatial = self.sizes
        blocks = -(-channels // self.vector_width)
        if self.layout in _BLOCKED:
            return (batch, blocks, *spatial, self.vector_width)
        return (batch, *spatial, blocks * self.vector_width)

    @property
    def nbytes(self) -> int:
        return math.prod(self.physical_sizes) * self.dtype.itemsize

    @property
    def form(self) -> str:
        """Such as "f16 dhwc8"."""
        axes = "dhw"[5 - len(self.sizes) :]
        layouts = ("linear", f"{axes}c", f"{axes}c8", f"c{axes}4", f"c{axes}32")
        return f"{_TYPE_NAMES[_TYPES.index(self.dtype)]} {layouts[self.layout]}"

    def empty(self, device: torch.device | str) -> Tensor:
        return torch.empty(self.physical_sizes, dtype=self.dtype, device=device)


def pack(logical: Tensor, layout: Layout, padding: float = 0) -> Tensor:
    """The buffer that holds `logical` in `layout`, with `padding` in the spare lanes."""
    if layout == Layout.LINEAR:
        return logical.contiguous()
    width = Spec(tuple(logical.shape), layout=layout).vector_width
    batch, channels, *spatial = logical.shape
    if spare := -channels % width:
        logical = torch.cat([logical, logical.new_full((batch, spare, *spatial), padding)], 1)
    if layout in _BLOCKED:
        blocks: Tensor = logical.unflatten(1, ((channels + spare) // width, width))
        return blocks.movedim(2, -1).contiguous()
    return logical.movedim(1, -1).contiguous()


def unpack(buffer: Tensor, spec: Spec) -> Tensor:
    """The logical tensor in `buffer`: a view, unless the layout is blocked."""
    buffer = buffer.view(spec.physical_sizes)
    if spec.layout == Layout.LINEAR:
        return buffer
    padded = (
        buffer.movedim(-1, 2).flatten(1, 2) if spec.layout in _BLOCKED else buffer.movedim(-1, 1)
    )
    return padded if padded.shape[1] == spec.sizes[1] else padded[:, : spec.sizes[1]]


@dataclass(frozen=True)
class Activation:
    kind: Act = Act.IDENTITY
    alpha: float = 0


@dataclass(frozen=True)
class Window:
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pad_before: tuple[int, ...] = ()
    pad_after: tuple[int, ...] = ()


IDENTITY = Activation()
DENSE = Window()


@dataclass(frozen=True)
class Source:
    has_coefficients: bool = False
    activation: Activation = IDENTITY
    upsampling: tuple[int, ...] = ()


def _structure(**fields: Any) -> Any:
    return type("Structure", (c.Structure,), {"_fields_": list(fields.items())})


_i32, _u32, _i64, _f32, _ptr = c.c_int32, c.c_uint32, c.c_int64, c.c_float, c.c_void_p
_Tensor = _structure(
    type=_i32, layout=_i32, rank=_i32, flags=_u32, sizes=_i64 * 8,
    scale=_f32, zeroPoint=_i32, lowestCode=_i32, highestCode=_i32, pixelPitch=_i64,
)  # fmt: skip
_Buffers = _structure(
    size=_u32, inputCount=_u32, inputs=c.POINTER(_ptr), outputCount=_u32, outputs=c.POINTER(_ptr),
    workspace=_ptr, workspaceBytes=c.c_size_t, stream=_ptr,
)  # fmt: skip
_Operands = _structure(
    size=_u32, inputCount=_u32, inputs=c.POINTER(_Tensor), outputCount=_u32,
    outputs=c.POINTER(_Tensor), constants=c.POINTER(_ptr),
)  # fmt: skip
_Activation = _structure(kind=_i32, alpha=_f32)
_Window = _structure(strides=_i64 * 3, dilations=_i64 * 3, before=_i64 * 3, after=_i64 * 3)
_Source = _structure(hasCoefficients=_i32, activation=_Activation, upsampling=_i32 * 3)

_DESCRIPTORS = {
    "InstanceNorm": _structure(
        size=_u32, epsilon=_f32, groups=_i64, activation=_Activation, final=_Activation
    ),
    "L2Normalize": _structure(size=_u32, epsilon=_f32, place=_i32, acrossSpatial=_i32),
    "RoiPool": _structure(size=_u32, spatialScale=_f32),
    "Elementwise": _structure(size=_u32, kind=_i32, activation=_Activation),
    "Convert": _structure(size=_u32),
    "Convolution": _structure(
        size=_u32, transposed=_i32, window=_Window, outputPadding=_i64 * 3, groups=_i64,
        activation=_Activation, allowTf32=_i32, reserved=_i32,
    ),
    "FusedConvolution": _structure(
        size=_u32, transposed=_i32, window=_Window, padMode=_i32, hasBias=_i32,
        activation=_Activation, sourceCount=_u32, sources=_Source * 2, epsilon=_f32, groups=_i64,
    ),
    "Concat": _structure(size=_u32, axis=_i32),
    "Pad": _structure(size=_u32, mode=_i32, before=_i64 * 8, value=c.c_double),
    "Resize": _structure(size=_u32, sampling=_i32, coordinates=_i32, scales=_f32 * 3),
    "Pool": _structure(
        size=_u32, kind=_i32, window=_Window, taps=_i64 * 3, ceilMode=_i32, reserved=_i32
    ),
}  # fmt: skip

# The functions that return something other than a status.
_RESULTS = {
    c.c_char_p: "normLastError normDeviceName normOpKernels normModelDescription",
    c.c_size_t: "normOpWorkspace normPlanWorkspace",
    None: "normDestroyContext normDestroyOp normDestroyModel normReleasePlan",
}


def _to_c(specs: Sequence[Spec]) -> Any:
    tensors = [
        (_TYPES.index(s.dtype), s.layout, len(s.sizes), s.zero_padded, tuple(s.sizes),
         s.scale, s.zero_point, *s.codes)
        for s in specs
    ]  # fmt: skip
    return (_Tensor * len(specs))(*tensors)


def _from_c(tensor: Any) -> Spec:
    return Spec(
        tuple(tensor.sizes[: tensor.rank]),
        _TYPES[tensor.type],
        Layout(tensor.layout),
        tensor.scale,
        tensor.zeroPoint,
        (tensor.lowestCode, tensor.highestCode),
        bool(tensor.flags & 1),
    )


def _pointers(tensors: Sequence[Tensor | None]) -> Any:
    return (_ptr * len(tensors))(*[None if t is None else t.data_ptr() for t in tensors])


class Runtime:
    """The loaded library."""

    def __init__(self, build: Path = DEFAULT_BUILD) -> None:
        self.library = c.CDLL(str(build / "lib" / "libnormrt.so.1"))
        for result, names in _RESULTS.items():
            for name in names.split():
                getattr(self.library, name).restype = result

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.library, function)(*arguments):
            raise NormError(status, self.library.normLastError().decode(errors="replace"))

    def create(
        self, owner: object, parent: object, create: str, destroy: str, *arguments: object
    ) -> c.c_void_p:
        """A handle that lives as long as `owner`, and keeps `parent` alive until it has gone."""
        handle = _ptr()
        self.call(create, *arguments, c.byref(handle))
        weakref.finalize(owner, lambda _: getattr(self.library, destroy)(handle), parent)
        return handle


# A tensor in place of a spec is a linear constant, whose buffer is None when the op runs.
Inputs = Sequence[Spec | Tensor]


class Context:
    """Makes ops and plans. Each op takes the header's inputs, in the header's order."""

    def __init__(self, runtime: Runtime, device: torch.device | str) -> None:
        self.runtime = runtime
        self.device = torch.device(device)
        kind, ordinal = ("cpu", "cuda").index(self.device.type), self.device.index or 0
        self.handle = runtime.create(
            self, None, "normCreateContext", "normDestroyContext", kind, ordinal
        )
        self.name: str = runtime.library.normDeviceName(self.handle).decode()
        self.arch: int = runtime.library.normDeviceArch(self.handle)

    def set_option(self, name: str, value: str) -> None:
        self.runtime.call("normSetOption", self.handle, name.encode(), value.encode())

    def prepare(self, model: "Model", inputs: Sequence[Spec] | None = None) -> "Plan":
        """`inputs` may be left out if the model's sizes are all fixed."""
        return Plan(self, model, list(model.inputs.values()) if inputs is None else inputs)

    def instance_norm(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        epsilon: float = 1e-5,
        groups: int = 0,
        activation: Activation = IDENTITY,
        final_activation: Activation = IDENTITY,
    ) -> "Op":
        fields = (epsilon, groups, activation, final_activation)
        return Op(self, "InstanceNorm", inputs, [output], fields)

    def l2_normalize(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        epsilon: float = 1e-10,
        place: EpsilonPlace = EpsilonPlace.IN_ROOT,
        across_spatial: bool = False,
    ) -> "Op":
        return Op(self, "L2Normalize", inputs, [output], (epsilon, place, across_spatial))

    def roi_pool(
        self, inputs: Inputs, output: Spec, *, spatial_scale: float, argmax: Spec | None = None
    ) -> "Op":
        outputs = [output, argmax] if argmax else [output]
        return Op(self, "RoiPool", inputs, outputs, (spatial_scale,))

    def elementwise(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        kind: Binary = Binary.UNARY,
        activation: Activation = IDENTITY,
    ) -> "Op":
        return Op(self, "Elementwise", inputs, [output], (kind, activation))

    def convert(self, inputs: Inputs, output: Spec) -> "Op":
        return Op(self, "Convert", inputs, [output], ())

    def convolution(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        window: Window = DENSE,
        transposed: bool = False,
        output_padding: tuple[int, ...] = (),
        groups: int = 1,
        activation: Activation = IDENTITY,
        allow_tf32: bool = False,
    ) -> "Op":
        fields = (transposed, window, output_padding, groups, activation, allow_tf32)
        return Op(self, "Convolution", inputs, [output], fields)

    def fused_convolution(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        sources: Sequence[Source],
        window: Window = DENSE,
        transposed: bool = False,
        pad_mode: PadMode = PadMode.CONSTANT,
        has_bias: bool = False,
        activation: Activation = IDENTITY,
        coefficients: Spec | None = None,
        epsilon: float = 1e-5,
        groups: int = 0,
    ) -> "Op":
        loaders = (len(sources), tuple(map(astuple, sources)))
        fields = (transposed, window, pad_mode, has_bias, activation, *loaders, epsilon, groups)
        outputs = [output, coefficients] if coefficients else [output]
        return Op(self, "FusedConvolution", inputs, outputs, fields)

    def concat(self, inputs: Inputs, output: Spec, *, axis: int) -> "Op":
        return Op(self, "Concat", inputs, [output], (axis,))

    def pad(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        before: tuple[int, ...],
        mode: PadMode = PadMode.CONSTANT,
        value: float = 0,
    ) -> "Op":
        return Op(self, "Pad", inputs, [output], (mode, before, value))

    def resize(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        sampling: Sampling = Sampling.FLOOR,
        coordinates: Coordinates = Coordinates.ASYMMETRIC,
        scales: tuple[float, ...] = (),
    ) -> "Op":
        return Op(self, "Resize", inputs, [output], (sampling, coordinates, scales))

    def pool(
        self,
        inputs: Inputs,
        output: Spec,
        *,
        taps: tuple[int, ...],
        kind: PoolKind = PoolKind.MAX,
        window: Window = DENSE,
        ceil_mode: bool = False,
    ) -> "Op":
        return Op(self, "Pool", inputs, [output], (kind, window, taps, ceil_mode))


@dataclass(eq=False)
class Runnable:
    """What ops and plans have in common."""

    context: Context
    handle: c.c_void_p
    inputs: Sequence[Spec]
    outputs: Sequence[Spec]
    workspace_bytes: int
    function: str

    def new_workspace(self) -> Tensor:
        return torch.empty(self.workspace_bytes, dtype=torch.uint8, device=self.context.device)

    def bind(
        self, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor], workspace: Tensor
    ) -> Callable[[], None]:
        """A call that runs on these buffers, on whichever stream is then current."""
        device = self.context.device
        # The runtime sees only pointers, so it cannot catch these mistakes.
        pairs = [*zip(inputs, self.inputs, strict=True), *zip(outputs, self.outputs, strict=True)]
        for tensor, spec in pairs:
            if tensor is not None and (
                (tensor.nbytes, tensor.dtype, tensor.device.type)
                != (spec.nbytes, spec.dtype, device.type)
                or not tensor.is_contiguous()
            ):
                raise ValueError(f"expected a contiguous buffer on {device} for {spec}")
        buffers = _Buffers(
            c.sizeof(_Buffers), len(inputs), _pointers(inputs), len(outputs), _pointers(outputs),
            workspace.data_ptr(), workspace.nbytes,
        )  # fmt: skip
        buffers.keep_alive = (inputs, outputs, workspace)

        def run() -> None:
            if device.type == "cuda":
                buffers.stream = torch.cuda.current_stream(device).cuda_stream
            self.context.runtime.call(self.function, self.handle, c.byref(buffers))

        return run

    def __call__(self, *inputs: Tensor | None) -> list[Tensor]:
        """Runs into new buffers."""
        outputs = [spec.empty(self.context.device) for spec in self.outputs]
        self.bind(inputs, outputs, self.new_workspace())()
        return outputs


class Op(Runnable):
    def __init__(
        self,
        context: Context,
        name: str,
        inputs: Inputs,
        outputs: Sequence[Spec],
        fields: Sequence[object],
    ) -> None:
        runtime = context.runtime
        values = [astuple(f) if isinstance(f, Activation | Window) else f for f in fields]
        descriptor = _DESCRIPTORS[name](c.sizeof(_DESCRIPTORS[name]), *values)
        specs = [Spec.of(x) if isinstance(x, Tensor) else x for x in inputs]
        constants = [x.cpu().contiguous() if isinstance(x, Tensor) else None for x in inputs]
        operands = _Operands(
            c.sizeof(_Operands), len(specs), _to_c(specs), len(outputs), _to_c(outputs),
            _pointers(constants),
        )  # fmt: skip
        arguments = (context.handle, c.byref(descriptor), c.byref(operands))
        handle = runtime.create(self, context, f"normCreate{name}", "normDestroyOp", *arguments)
        workspace = runtime.library.normOpWorkspace(handle)
        super().__init__(context, handle, specs, outputs, workspace, "normOpRun")
        self.kernels: str = runtime.library.normOpKernels(handle).decode()


class Model:
    """A library made by `normc compile`."""

    def __init__(self, runtime: Runtime, path: Path) -> None:
        self.runtime = runtime
        self.handle = runtime.create(
            self, None, "normLoadModel", "normDestroyModel", bytes(path.absolute())
        )
        self.inputs = self._ports("Input")
        self.outputs = self._ports("Output")

    def _ports(self, kind: str) -> dict[str, Spec]:
        ports = {}
        for index in range(getattr(self.runtime.library, f"normModel{kind}Count")(self.handle)):
            name, tensor = c.c_char_p(), _Tensor()
            self.runtime.call(
                f"normModel{kind}", self.handle, index, c.byref(name), c.byref(tensor)
            )
            ports[(name.value or b"").decode()] = _from_c(tensor)
        return ports

    @property
    def description(self) -> Any:
        return json.loads(self.runtime.library.normModelDescription(self.handle))

    def workspace_bytes(self, inputs: Sequence[Spec]) -> int:
        """Less the back end's scratch."""
        size = c.c_size_t()
        self.runtime.call(
            "normModelWorkspace", self.handle, _to_c(inputs), len(inputs), c.byref(size)
        )
        return size.value


class Plan(Runnable):
    def __init__(self, context: Context, model: Model, inputs: Sequence[Spec]) -> None:
        runtime = context.runtime
        arguments = (context.handle, model.handle, _to_c(inputs), len(inputs))
        handle = runtime.create(self, context, "normPrepare", "normReleasePlan", *arguments)
        outputs = [_Tensor() for _ in model.outputs]
        for index, tensor in enumerate(outputs):
            runtime.call("normPlanOutput", handle, index, c.byref(tensor))
        workspace = runtime.library.normPlanWorkspace(handle)
        specs = [_from_c(tensor) for tensor in outputs]
        super().__init__(context, handle, inputs, specs, workspace, "normPlanRun")
