"""The runtime's C API. Pointers and streams are integers, and calls that wait release the GIL."""

from collections.abc import Sequence
from typing import Any

import numpy.typing as npt

VERSION: str
ALIGNMENT: int
CUDA_RUNTIME: int
DRIVER: int
CUDNN: int
CUBLAS: int

class Error(RuntimeError): ...

class Unsupported(Error):
    """Valid, but beyond this build or device."""

class Context:
    def __init__(self, cuda: bool, ordinal: int) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def arch(self) -> int: ...
    def set_option(self, name: str, value: str) -> None: ...
    def copy_to_device(self, device: int, host: int, size: int) -> None:
        """Follows the work on stream 0, and blocks."""

    def copy_to_host(self, host: int, device: int, size: int) -> None:
        """Follows the work on stream 0, and blocks."""

    def digest(self, spans: int, count: int, result: int, stream: int) -> None:
        """normDigest. `spans` is int64 [count, 2] of addresses and sizes. A GPU only enqueues."""

class Memory:
    """On the context's device, and freed with this object."""

    def __init__(self, context: Context, size: int) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int: ...

class Port:
    @property
    def name(self) -> bytes: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def type(self) -> int: ...
    @property
    def layout(self) -> int: ...
    @property
    def scale(self) -> float: ...
    @property
    def zero_point(self) -> int: ...

class Library:
    def __init__(self, content: bytes, name: bytes) -> None: ...
    @property
    def description(self) -> str: ...
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...

class Plan:
    """If it `converts`, its buffers are in N, C, spatial order, whatever the model declares."""

    def __init__(
        self,
        context: Context,
        library: Library,
        shapes: Sequence[Sequence[int]],
        converts: bool = True,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def output_shapes(self) -> list[list[int]]: ...
    def run(
        self, inputs: Sequence[int], outputs: Sequence[int], workspace: int, stream: int
    ) -> None:
        """On a GPU it only enqueues."""

class Tensor:
    def __init__(
        self,
        sizes: Sequence[int],
        type: int,
        layout: int,
        scale: float,
        zero_point: int,
        zero_padded: bool,
    ) -> None: ...

class Operands:
    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], constants: Sequence[int]
    ) -> None:
        """`constants` has each input's address on the host, or 0 if it is not constant."""

class Activation:
    def __init__(self, name: str, alpha: float = 0) -> None: ...

class Window:
    def __init__(self, strides: Sequence[int], padding: Sequence[int]) -> None: ...

class Source:
    def __init__(self, upsampling: Sequence[int], after_norm: Activation | None = None) -> None:
        """With an activation, the source has coefficients."""

class Op:
    """One op of NormRuntime.h, which gives the order of its operands. Buffers are physical."""

    @staticmethod
    def instance_norm(
        context: Context, operands: Operands, epsilon: float, groups: int, activation: Activation
    ) -> Op: ...
    @staticmethod
    def l2_normalize(
        context: Context, operands: Operands, epsilon: float, across_spatial: bool
    ) -> Op: ...
    @staticmethod
    def layer_norm(context: Context, operands: Operands, epsilon: float) -> Op: ...
    @staticmethod
    def roi_pool(context: Context, operands: Operands, spatial_scale: float) -> Op: ...
    @staticmethod
    def activate(context: Context, operands: Operands, activation: Activation) -> Op: ...
    @staticmethod
    def convert(context: Context, operands: Operands) -> Op: ...
    @staticmethod
    def convolution(
        context: Context, operands: Operands, window: Window, transposed: bool
    ) -> Op: ...
    @staticmethod
    def fused_convolution(
        context: Context,
        operands: Operands,
        sources: Sequence[Source],
        window: Window,
        transposed: bool,
        reflects: bool,
        has_bias: bool,
        epsilon: float,
    ) -> Op: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def kernels(self) -> str: ...
    def run(
        self, inputs: Sequence[int], outputs: Sequence[int], workspace: int, stream: int
    ) -> None: ...

class View:
    """Consumes a DLPack capsule, and holds its tensor."""

    def __init__(self, capsule: Any) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def type(self) -> int:
        """-1 if the runtime has no such type."""

    @property
    def is_contiguous(self) -> bool: ...

def address_of(array: npt.NDArray[Any]) -> int:
    """Of a C-contiguous array; several times as fast as `array.ctypes.data`."""

def share(memory: Memory, shape: Sequence[int], type: int, device_type: int, ordinal: int) -> Any:
    """The memory as a contiguous DLPack tensor, which keeps it alive."""

# NormScan.h. An address of 0 is null.

SCAN_ROW_MULTIPLE: int

# An address, an origin, and the mirrored axes.
_Windows = Sequence[tuple[int, Sequence[int], int]]

def available_memory(context: Context) -> int: ...
def share_result(memory: Memory, shape: Sequence[int], item_bytes: int, ordinal: int) -> Any:
    """As `share`, for a GPU's labels or logits."""

class ScanTile:
    def __init__(
        self,
        sums: int,
        places: int,
        place_count: int,
        classes: int,
        begin: Sequence[int],
        end: Sequence[int],
    ) -> None: ...

class ScanCut:
    def __init__(
        self,
        volume: int,
        volume_type: int,
        sizes: Sequence[int],
        strides: Sequence[int],
        window_type: int,
        patch: Sequence[int],
        pad_mode: int,
        pad_value: float,
        one_hot_count: int,
        one_hot_labels: int,
    ) -> None: ...

class ScanAdd:
    def __init__(self, type: int, patch: Sequence[int], weights: int, not_finite: int) -> None: ...

class ScanFinish:
    def __init__(
        self,
        sizes: Sequence[int],
        taps: Sequence[int],
        region_labels: int,
        labels: int,
        label_bytes: int,
        logits: int,
        gives_probabilities: bool,
    ) -> None: ...

class Marker:
    def wait(self) -> None: ...

class ScanStream:
    """On a GPU its methods only enqueue."""

    def __init__(self, context: Context, stream: int) -> None: ...
    def cut(self, desc: ScanCut, windows: _Windows) -> None: ...
    def clear(self, tile: ScanTile, begin: Sequence[int], end: Sequence[int]) -> None: ...
    def add(self, desc: ScanAdd, predictions: _Windows, tile: ScanTile) -> None: ...
    def finish(
        self, desc: ScanFinish, tile: ScanTile, begin: Sequence[int], end: Sequence[int]
    ) -> None: ...
    def mark(self) -> Marker: ...

# NormVolume.h. On a GPU each only enqueues, on stream 0.

# An address, a NormVoxelType, the sizes and the strides.
_Voxels = tuple[int, int, Sequence[int], Sequence[int]]

def mask_volume(
    context: Context,
    voxels: _Voxels,
    channels: int,
    channel_stride: int,
    labels: _Voxels | None,
    mask: int,
) -> None: ...
def summarize_volume(
    context: Context, voxels: _Voxels, axis: int, mask: int, lines: int
) -> None: ...
def normalize_volume(
    context: Context,
    voxels: _Voxels,
    lowest: float,
    highest: float,
    shift: float,
    scale: float,
    mask: int,
    result: int,
) -> None: ...
def filter_volume(
    context: Context,
    source: int,
    sizes: Sequence[int],
    axis: int,
    result_size: int,
    taps: int,
    firsts: int,
    weights: int,
    range_axis: int,
    ranges: int,
    result: int,
) -> None: ...
def vote_volume(
    context: Context,
    labels: int,
    sizes: Sequence[int],
    positions: Sequence[int],
    tolerance: float,
    prefers_nearest: bool,
    result: int,
    result_sizes: Sequence[int],
) -> None: ...
def find_dependency(dependency: int) -> tuple[int, int, bytes]:
    """The fields of NormDependencyInfo."""

def cache_directory() -> bytes: ...
