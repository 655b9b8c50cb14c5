"""Runs each function of a file with `normc run`, and with mlir-runner after --norm-to-linalg.

Both get the same seeded inputs. In a chunk of the file, `// SIZES: 2x5x7 5` gives the shapes of
the dynamic inputs, and `// EXACT` allows no difference. It needs no package, so any lit runs it.
"""

import argparse
import ast
import math
import random
import re
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

TENSOR = re.compile(
    r"tensor<((?:[\d?]+x)*)(b?f\d+|i32|!quant\.uniform<.*?:f32, [^>]*>)(?:, #norm\.layout<(\w+)>)?>"
)
# The error allowed. An int8 result may be one code off.
LIMITS = {"f32": 1e-5, "f16": 2e-3, "bf16": 1.6e-2, "i32": 0}
# The letters of `struct` and of NumPy. Files hold bf16 as f32.
FORMATS = {"f32": "f", "bf16": "f", "f16": "e", "i8": "b", "i32": "i"}
DESCRIPTIONS = {"f": "<f4", "e": "<f2", "b": "|i1", "i": "<i4"}
TO_LLVM = (Path(__file__).parents[2] / "examples/to-llvm.pipeline").read_text()


@dataclass
class Port:
    shape: list
    element: str
    layout: str

    @property
    def lanes(self):
        width = int(re.sub(r"\D", "", self.layout) or 1)
        return width if self.layout.startswith("c") else -(-self.shape[1] // width) * width

    @property
    def physical_shape(self):
        if not self.layout:
            return self.shape
        batch, channels, *spatial = self.shape
        blocks = [-(-channels // self.lanes)] if self.layout.startswith("c") else []
        return [batch, *blocks, *spatial, self.lanes]

    def type(self, element=None):
        sizes = "".join(f"{size}x" for size in self.physical_shape)
        return f"tensor<{sizes}{element or self.element}>"

    def offsets(self):
        """Where each logical element lies in memory."""
        if not self.layout:
            return range(math.prod(self.shape))
        batch, channels, *spatial = self.shape
        plane, lanes = math.prod(spatial), self.lanes
        blocks = -(-channels // lanes)
        return [
            ((n * blocks + c // lanes) * plane + s) * lanes + c % lanes
            for n in range(batch)
            for c in range(channels)
            for s in range(plane)
        ]


def run(*command, stdin=None):
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def read_ports(text):
    return [
        Port(
            [size if size == "?" else int(size) for size in sizes.split("x")[:-1]],
            "i8" if element.startswith("!") else element,
            layout,
        )
        for sizes, element, layout in TENSOR.findall(text)
    ]


def pack(values, element):
    return struct.pack(f"<{len(values)}{FORMATS[element]}", *values)


def draw(port, generator):
    """Values that the type holds exactly."""
    count = math.prod(port.shape)
    if port.element == "i8":
        return [generator.randrange(-128, 128) for _ in range(count)]
    steps = {"f32": 2**22, "f16": 2**10, "bf16": 2**7}[port.element]
    return [generator.randrange(-2 * steps, 2 * steps) / steps for _ in range(count)]


def write_npy(path, port, values):
    description = DESCRIPTIONS[FORMATS[port.element]]
    header = f"{{'descr': '{description}', 'fortran_order': False, 'shape': {tuple(port.shape)}}}\n"
    prefix = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
    path.write_bytes(prefix + header.encode() + pack(values, port.element))


def read_npy(path, port):
    data = path.read_bytes()
    end = 10 + struct.unpack_from("<H", data, 8)[0]
    shape = list(ast.literal_eval(data[10:end].decode())["shape"])
    values = struct.unpack(f"<{math.prod(shape)}{FORMATS[port.element]}", data[end:])
    return replace(port, shape=shape), values


def run_runtime(text, inputs, results):
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), []
        (folder / "model.mlir").write_text(text)
        for index, (port, values) in enumerate(inputs):
            write_npy(folder / f"in{index}.npy", port, values)
            files += ["-i", folder / f"in{index}.npy"]
        for index in range(len(results)):
            files += ["-o", folder / f"out{index}.npy"]
        run("normc", "run", folder / "model.mlir", "--device=cpu", *files)
        return [read_npy(folder / f"out{index}.npy", port) for index, port in enumerate(results)]


def constant(port, values):
    """With garbage in the padding."""
    memory = [99 if port.element == "i8" else math.nan] * math.prod(port.physical_shape)
    for offset, value in zip(port.offsets(), values, strict=True):
        memory[offset] = value
    data = pack(memory, port.element)
    if port.element == "bf16":
        data = b"".join(data[start : start + 2] for start in range(2, len(data), 4))
    literal = f'"0x{data.hex()}"' if data else ""
    return f"arith.constant dense<{literal}> : {port.type()}"


def caller(name, arguments, inputs, results):
    """Prints the bits of each result, widened to 32."""
    lines = []
    for index, (declared, (port, values)) in enumerate(zip(arguments, inputs, strict=True)):
        lines.append(f"%c{index} = {constant(port, values)}")
        lines.append(f"%a{index} = tensor.cast %c{index} : {port.type()} to {declared.type()}")
    operands = ", ".join(f"%a{index}" for index in range(len(arguments)))
    types = [", ".join(port.type() for port in ports) for ports in (arguments, results)]
    lines.append(f"%r:{len(results)} = call @{name}({operands}) : ({types[0]}) -> ({types[1]})")
    steps = {"i8": [("extsi", "i32")], "i32": [], "f32": [("bitcast", "i32")]}
    for index, port in enumerate(results):
        value, form = f"%r#{index}", port.type()
        for op, element in steps.get(port.element, [("extf", "f32"), ("bitcast", "i32")]):
            lines.append(f"%{op}{index} = arith.{op} {value} : {form} to {port.type(element)}")
            value, form = f"%{op}{index}", port.type(element)
        lines.append(f"%u{index} = tensor.cast {value} : {form} to tensor<*xi32>")
        lines.append(f"call @printMemrefI32(%u{index}) : (tensor<*xi32>) -> ()")
    declaration = "func.func private @printMemrefI32(tensor<*xi32>)"
    return "\n".join([declaration, "func.func @compare() {", *lines, "return", "}"])


def run_upstream(lowered, main, libraries):
    """The sizes and the bits of each result. These tools do not know the norm dialect."""
    first_line, rest = lowered[lowered.index("module ") :].split("\n", 1)
    module = "\n".join([lowered[: lowered.index("module ")], first_line, main, rest])
    shared = ",".join(f"{libraries}/libmlir_{name}_utils.so" for name in ("runner", "c_runner"))
    options = ["-e=compare", "--entry-point-result=void", f"--shared-libs={shared}"]
    in_llvm = run("mlir-opt", f"--pass-pipeline={TO_LLVM}", stdin=module)
    printed = run("mlir-runner", *options, stdin=in_llvm)
    return [
        [[int(number) for number in re.findall(r"-?\d+", part)] for part in parts]
        for parts in re.findall(r"sizes = (\[.*?\]).*?data = ([^U]*)", printed)
    ]


def find_fault(port, expected, sizes, bits, is_exact):
    if sizes != port.physical_shape:
        return f"has the shape {sizes}, not {port.physical_shape}"
    offsets = port.offsets()
    if any(bits[offset] for offset in set(range(len(bits))) - set(offsets)):
        return "has padding that is not zero"
    values = [bits[offset] for offset in offsets]
    if port.element not in ("i8", "i32"):
        values = struct.unpack(f"<{len(values)}f", pack(values, "i32"))
    pairs = list(zip(values, expected, strict=True))
    if any(str(a) != str(b) for a, b in pairs if not math.isfinite(a + b)):
        return "differs in a NaN or an infinity"
    differences = [a - b for a, b in pairs if math.isfinite(b)]
    if port.element == "i8":
        error, limit = max(map(abs, differences), default=0), 1
    else:
        size = math.hypot(*filter(math.isfinite, expected))
        error, limit = math.hypot(*differences) / (size or 1), LIMITS[port.element]
    return f"has the error {error:g}" if error > (0 if is_exact else limit) else None


def compare(text, options):
    printed = run("norm-opt", "--mlir-print-local-scope", stdin=text)
    name, *signature = re.search(r"func\.func @(\w+)(.*) -> (.*)", printed).groups()
    arguments, results = map(read_ports, signature)
    given = iter(re.findall(r"[\dx]+", " ".join(re.findall(r"// SIZES:(.*)", text))))
    generator, inputs = random.Random(name), []
    for port in arguments:
        if "?" in port.shape:
            port = replace(port, shape=[int(size) for size in next(given).split("x")])
        inputs.append((port, draw(port, generator)))

    expected = run_runtime(text, inputs, results)
    lowered = run("norm-opt", *options.first, "--norm-to-linalg", stdin=text)
    found = run_upstream(lowered, caller(name, arguments, inputs, results), options.libraries)
    faults = [
        f"result {index} {fault}"
        for index, (reference, result) in enumerate(zip(expected, found, strict=True))
        if (fault := find_fault(*reference, *result, "// EXACT" in text))
    ]
    print(f"@{name}:", "; ".join(faults) or "agrees", flush=True)
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--libraries", required=True, help="the folder of MLIR's runner libraries")
    parser.add_argument("--first", action="append", default=[], help="a pass before the lowering")
    options = parser.parse_args()
    agreements = [compare(chunk, options) for chunk in options.file.read_text().split("// -----")]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
