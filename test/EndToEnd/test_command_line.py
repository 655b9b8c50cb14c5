"""The commands, their errors, compiled libraries and the cache."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import BUILD, assert_close, on_both_devices, save, shape_option
from graphs import Graph, noise, single
from small_model import CPU, FILES, assert_runs, block


def test_auto_says_which_device_it_took(normc, graph, why_no_gpu):
    normc("run", "model.onnx", *FILES)
    assert f"using {'cpu' if why_no_gpu else 'cuda'}" in normc.stderr


@pytest.mark.parametrize("command", [("run", *FILES), ("bench",)])
def test_cuda_never_falls_back(normc, graph, command):
    arguments = (*command, "--device", "cuda", "model.onnx")
    normc.refuses(*arguments, saying=["no CUDA GPU"], CUDA_VISIBLE_DEVICES="")


def test_needs_no_c_compiler(normc, graph):
    normc("compile", "model.onnx", "--device", "cuda", "-o", "model.so", PATH="")
    assert_runs(normc, "model.so", graph, PATH="")


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["-i", "gone.npy", "-o", "y.npy"], ["gone.npy", "No such file"]),
        (["-i", "wide.npy", "-o", "y.npy"], ["wide.npy", "1x3x8x11", "'x0'", "1x3x8x10"]),
        (["-i", "flat.npy", "-o", "y.npy"], ["flat.npy", "3x8x10", "'x0'"]),
        (["-o", "y.npy"], ["'x0' needs a file"]),
        (["-i", "x.npy"], ["--output"]),
        (["-i", "other=x.npy", "-o", "y.npy"], ["'other'", "'x0'"]),
        (["-i", "x.npy", *FILES], ["more files than inputs"]),
        (["-i", "x0=x.npy", "-i", "x0=x.npy", "-o", "y.npy"], ["twice"]),
        (["-i", "x.npy", "-o", "y.txt"], ["y.txt"]),
        (["-i", "x.npy", "-o", "y.png"], ["y.png", "1x2x6x8"]),
        (["-i", "x.npy", "-o", "gone/y.npy"], ["gone/y.npy"]),
        ([*FILES, "--shape", "x0=1x3x8"], ["'x0'", "--shape"]),
        ([*FILES, "--shape", "x0=1x4x8x10"], ["Conv0", "channels"]),
        ([*FILES, "--shape", "x0=1x3x9x9"], ["1x3x9x9", "1x3x8x10"]),
        ([*FILES, "--shape", "x0=1x3x-8x10"], ["--shape takes"]),
        ([*FILES, "--shape", "1x3x8x10"], ["--shape takes"]),
        ([*FILES, "--shape", "other=1"], ["'other'", "'x0'"]),
        ([*FILES, "--shape", f"x0={2**40}x3x{2**40}x{2**40}"], []),
        ([*FILES, "--precision", "f64"], ["f64"]),
        ([*FILES, "--fast"], ["--fast"]),
    ],
)
def test_bad_arguments(normc, graph, arguments, saying):
    np.save("wide.npy", noise(1, 3, 8, 11))
    np.save("flat.npy", noise(3, 8, 10))
    normc.refuses("run", "model.onnx", *CPU, *arguments, saying=saying)


def test_unknown_architecture(normc, graph):
    normc.refuses("explain", "model.onnx", "--device", "cuda", "--arch", "big", saying=["big"])


def test_failure_keeps_the_old_output(normc, graph):
    Path("old.so").write_text("precious")
    normc.refuses("compile", "model.onnx", "--shape", "x0=1", "-o", "old.so", saying=["x0"])
    assert Path("old.so").read_text() == "precious"
    normc.refuses("compile", "model.onnx", "-o", "./model.onnx", saying=["the model itself"])


def test_json_errors_name_the_file_and_the_node(normc):
    graph = Graph()
    graph.op("Softmax", graph.input(graph.random(2, 3)), axis=7, name="it's: a\nnode")
    Path("bad.mlir").write_text("\n  nonsense")
    reports = []
    for model in (save(graph.model()), "bad.mlir", "absent.onnx"):
        command = [BUILD / "bin" / "normc", "explain", model, "--device=cpu", "--json-errors"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1
        reports.append(json.loads(done.stderr))
    [of_node], [of_line], of_file = (report["diagnostics"] for report in reports)
    assert (of_node["file"], of_node["node"]) == ("model.onnx", "it's: a\nnode")
    assert "axis" in of_node["message"]
    assert (of_line["file"], of_line["line"], of_line["column"]) == ("bad.mlir", 2, 3)
    assert of_file == []
    assert "absent.onnx" in reports[2]["message"]


def test_json_errors_list_each_unsupported_op(normc):
    graph = Graph()
    x = graph.op("Hardmax", graph.input(graph.random(2, 3)), name="first")
    graph.op("Det", x, name="second")
    command = [BUILD / "bin" / "normc", "explain", save(graph.model()), "--json-errors"]
    report = json.loads(subprocess.run([*command, "--device=cpu"], capture_output=True).stderr)
    assert sorted(each["node"] for each in report["diagnostics"]) == ["first", "second"]


def with_zeroed(content, start, count=4096):
    return content[:start] + bytes(len(content[start : start + count])) + content[start + count :]


def test_damaged_library(normc):
    library = normc.compile(single("MatMul", (1, 64), (64, 64)).model(), "cpu")
    whole = library.read_bytes()
    damaged = [with_zeroed(whole, start) for start in range(0, len(whole), 4096)]
    for content in [*damaged, with_zeroed(whole, len(whole) // 2, len(whole))]:
        library.write_bytes(content)
        normc.refuses("bench", library, *CPU, saying=["model.so", "damaged"])


@pytest.mark.parametrize("name", ["libunet.so.1", "UNET.SO", "unet.bin"])
def test_library_of_any_name(normc, graph, name):
    assert_runs(normc, normc.compile("model.onnx", "cpu").rename(name), graph)


def test_library_that_is_no_model(normc, graph):
    normc.refuses("explain", BUILD / "lib" / "libnormrt.so", saying=["not a model"])


def test_library_cannot_be_changed_by_options(normc, graph):
    run = ("run", normc.compile("model.onnx", "cpu"), *CPU, *FILES)
    normc.refuses(*run, "--precision", "f16", saying=["--precision"])
    normc.refuses(*run, "--shape", "x0=1x3x9x9", saying=["--shape"])


@pytest.mark.parametrize(
    ("compiled", "accepted"),
    [
        ("", {"f32", "tf32"}),
        ("f32", {"f32", "tf32"}),
        *((each, {each}) for each in ("tf32", "f16", "bf16")),
    ],
)
def test_library_runs_only_in_its_own_precision(normc, graph, compiled, accepted):
    library = normc.compile("model.onnx", "cpu", *(["--precision", compiled] if compiled else []))
    for precision in ("f32", "tf32", "f16", "bf16"):
        run = ("run", library, *CPU, *FILES, "--precision", precision)
        if precision in accepted:
            normc(*run)
        else:
            normc.refuses(*run, saying=[f"not compiled for {precision}"])


def test_library_of_an_f16_model_is_not_f32(normc):
    library = normc.compile(single("Tanh", np.float16([1, 2])).model(), "cpu")
    normc("explain", library, "--precision", "f16")
    normc.refuses("explain", library, "--precision", "f32", saying=["not compiled for f32"])


def test_compiling_twice_gives_the_same_bytes(normc, graph):
    first, second = (normc.compile("model.onnx", "cuda").read_bytes() for _ in range(2))
    assert first == second


@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
def test_import_round_trip(normc, graph, dynamic):
    chain = [save(block(dynamic).model()), "first.mlir", "BINARY.MLIRBC", "second.mlir"]
    for source, result in itertools.pairwise(chain):
        normc("import", source, "-o", result)
        assert_runs(normc, result, graph)
    assert Path("BINARY.MLIRBC").read_bytes().startswith(b"ML\xefR")
    assert Path("first.mlir").read_text() == Path("second.mlir").read_text()
    assert normc("import", "model.onnx", "-o", "-") == Path("first.mlir").read_text()
    assert normc.steps("second.mlir") == normc.steps("model.onnx")


@pytest.mark.parametrize("model", ["model.onnx", "model.mlir"])
@pytest.mark.parametrize("dynamic", [(), (0, 2, 3)])
def test_shape_fixes_or_overrides_sizes(normc, model, dynamic):
    graph = block((0, 2, 3))
    graph.inputs = [noise(2, 3, 5, 17)]
    normc("import", save(block(dynamic).model()), "-o", "model.mlir")
    results = normc.run(model, graph.inputs, "cuda-plan", *shape_option("x0", (2, 3, 5, 17)))
    assert_close(results, graph.expected())


def test_explain(normc, graph):
    # That card fuses no convolution in bf16, so the norm is a call of its own.
    options = ("--device", "cuda", "--arch", "sm_75", "--precision", "bf16")
    plan = normc.explain("model.onnx", *options)
    [norm] = (step for step in plan["steps"] if step["op"] == "instance_norm")
    assert (norm["dtype"], norm["fused"]) == ("bf16", ["relu"])
    assert all(step["reason"] for step in plan["steps"] if step["op"] == "convert_layout")
    assert plan["workspace_bytes"] > 0
    assert normc.explain(normc.compile("model.onnx", *options[1:])) == plan
    row = rf"instance_norm \+ relu +{norm['layout']} +bf16 +1x8x6x8 +InstanceNormalization1"
    assert re.search(row, normc("explain", "model.so"))


@on_both_devices
def test_bench(normc, device):
    arguments = ("--device", device, "--runs", "4", *shape_option("x0", (2, 3, 9, 9)))
    report = json.loads(normc("bench", save(block((0, 2, 3)).model()), *arguments, "--json"))
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert (report["device"], report["input_shapes"]) == (device, {"x0": [2, 3, 9, 9]})


def test_bench_reports_in_text_and_in_json(normc, graph):
    arguments = ("bench", "model.onnx", *CPU, "--runs", "1")
    report = json.loads(normc(*arguments, "--report", "--json"))["report"]
    assert re.fullmatch(r"normc [\d.]+ on .+\nNo convolution was chosen by timing.\n", report)
    assert normc(*arguments, "--report").endswith(report)
    assert report not in normc(*arguments)


def cached(folder):
    return {file.name: file.stat().st_ino for file in Path(folder).glob("models/*.so")}


def test_cache_is_reused_until_the_model_or_an_option_changes(normc, graph):
    assert_runs(normc, "model.onnx", graph, NORM_CACHE_DIR="cache")
    first = cached("cache")
    assert_runs(normc, "model.onnx", graph, NORM_CACHE_DIR="cache")
    assert len(first) == 1
    assert cached("cache") == first
    normc("run", "model.onnx", *CPU, *FILES, "--precision", "f16", NORM_CACHE_DIR="cache")
    graph.constants[0].raw_data = noise(8, 3, 3, 3).tobytes()
    assert_runs(normc, save(graph.model()), graph, NORM_CACHE_DIR="cache")
    assert len(cached("cache")) == 3


@pytest.mark.parametrize("length", [0, 1000])
def test_cache_replaces_a_damaged_entry(normc, graph, length):
    assert_runs(normc, "model.onnx", graph, NORM_CACHE_DIR="cache")
    [entry] = Path("cache/models").glob("*.so")
    whole = entry.read_bytes()
    entry.write_bytes(whole[:length])
    assert_runs(normc, "model.onnx", graph, NORM_CACHE_DIR="cache")
    assert entry.read_bytes() == whole


def test_cache_replaces_an_entry_with_zeroed_weights(normc):
    graph = single("MatMul", (1, 64), (64, 64))
    compile_it = ("compile", save(graph.model()), *CPU, "-o", "model.so")
    normc(*compile_it, NORM_CACHE_DIR="cache")
    np.save("x.npy", graph.inputs[0])
    [entry] = Path("cache/models").glob("*.so")
    whole = entry.read_bytes()
    damaged = with_zeroed(whole, whole.index(graph.constants[0].raw_data))
    entry.write_bytes(damaged)
    assert_runs(normc, "model.onnx", graph, NORM_CACHE_DIR="cache")
    assert entry.read_bytes() == whole
    entry.write_bytes(damaged)
    normc(*compile_it, NORM_CACHE_DIR="cache")
    assert Path("model.so").read_bytes() == whole


def test_cache_is_optional(normc, graph):
    assert_runs(normc, "model.onnx", graph, NORM_CACHE_DIR="x.npy/cache")


def test_cache_is_shared_by_simultaneous_runs(normc, graph):
    run = ("run", "model.onnx", *CPU, "-i", "x.npy", "-o")
    processes = [normc.start(*run, f"y{n}.npy", NORM_CACHE_DIR="cache") for n in range(4)]
    for index, process in enumerate(processes):
        assert process.communicate()[1] == ""
        assert_close([np.load(f"y{index}.npy")], graph.expected())
