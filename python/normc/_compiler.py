"""From a model's file to a Model, by the normc command."""

import contextlib
from pathlib import Path

from normc._commands import Shapes, run_normc, shape_options
from normc._device import Device
from normc._model import Library, Model
from normc._runtime import Error
from normc._temporary import temporary_folder

PRECISIONS = ("f32", "tf32", "f16", "bf16", "int8")


def check_precision(precision: str | None) -> None:
    if precision not in (None, *PRECISIONS):
        raise Error(f"the precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")


def compile_file(
    path: str,
    name: str,
    precision: str | None,
    shapes: Shapes | None,
    arch: str | None,
    cache_key: str | None = None,
) -> Model:
    device = Device.named(name)
    if device.is_cuda and arch is None:
        with contextlib.suppress(Error):
            arch = f"sm_{device.context.arch}"
    options = {
        "device": name.partition(":")[0],
        "precision": precision,
        "arch": arch,
        "cache-key": cache_key,
    }
    with temporary_folder() as folder:
        library = Path(folder, "model.so")
        run_normc(
            "compile",
            f"./{path}" if path.startswith("-") else path,
            f"--output={library}",
            *(f"--{option}={value}" for option, value in options.items() if value),
            *shape_options(shapes),
            folder=folder,
        )
        return Model(Library(library.read_bytes(), path), name)
