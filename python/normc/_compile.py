"""normc.compile, for a file or a PyTorch module."""

import os
import sys
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, overload

from normc._commands import Shapes
from normc._compiler import check_precision, compile_file
from normc._device import device_name
from normc._model import Model, StrPath

if TYPE_CHECKING:
    import torch

    from normc._torch.stand_in import StandIn


@overload
def compile(
    model: StrPath,
    example_inputs: None = None,
    *,
    device: object = "auto",
    precision: str | None = None,
    shapes: Shapes | None = None,
    arch: str | None = None,
) -> Model: ...
@overload
def compile(
    model: "torch.nn.Module | Callable[..., Any]",
    example_inputs: Any = None,
    *,
    device: object = "auto",
    precision: str | None = None,
    shapes: Shapes | None = None,
    arch: str | None = None,
) -> "StandIn": ...
def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    device: object = "auto",
    precision: str | None = None,
    shapes: Shapes | None = None,
    arch: str | None = None,
) -> Any:
    """Compiles an .onnx, .mlir or .mlirbc file to a Model, or a torch.nn.Module to a stand-in.

    The stand-in for a module's method, such as `vae.decode`, calls that in the place of `forward`.
    `device` is "auto", "cpu", "cuda" or "cuda:N"; compiling for a GPU does not need one.
    `precision` is the type inside the network: "f32", "tf32", "f16", "bf16" or "int8".
    `shapes` fix or override inputs' sizes by name. `arch`, such as "sm_80", is the GPU to plan for.
    """
    check_precision(precision)
    if isinstance(model, str | os.PathLike):
        if example_inputs is not None:
            raise TypeError("example_inputs are for a torch.nn.Module; for a file, give shapes=")
        return compile_file(os.fspath(model), device_name(device), precision, shapes, arch)
    # No module can exist unless PyTorch has been imported.
    owner = model.__self__ if isinstance(model, MethodType) else model
    if "torch" in sys.modules and isinstance(owner, sys.modules["torch"].nn.Module):
        from normc._torch.stand_in import compile_module

        return compile_module(
            model, example_inputs, device=device, precision=precision, shapes=shapes, arch=arch
        )
    raise TypeError(f"expected a path, a torch.nn.Module or its method, not {type(model).__name__}")
