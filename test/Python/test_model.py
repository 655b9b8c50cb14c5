"""Compiling, saving, pickling and sharing a model."""

import ast
import copy
import gc
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tomllib
from command import NETWORK_ERROR, ROOT, Normc, assert_close, error, on_both_devices, save
from graphs import Graph, noise, run_onnxruntime, single
from small_model import SHAPE, block

import normc
from normc import Port, _runtime


def compiled(graph, device="cpu", **options):
    return normc.compile(save(graph.model()), device=device, **options)


def python(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True)


def test_describes_itself():
    model = compiled(block(dynamic=(0,)))
    assert model.inputs == (Port("x0", (None, 3, 8, 10), "float32"),)
    assert model.outputs == (Port("Conv3", (None, 2, 6, 8), "float32"),)
    assert model.device == "cpu"
    assert "'x0': ?x3x8x10 float32" in repr(model)
    assert "instance_norm + relu" in model.explain()
    small, large = (model.explain({"x0": (n, 3, 8, 10)}, as_json=True) for n in (1, 64))
    assert small["workspace_bytes"] < large["workspace_bytes"]


@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_compiles_mlir(suffix):
    graph, path = block(), Path("-model").with_suffix(suffix)
    Normc()("import", save(graph.model()), "-o", f"./{path}")
    assert_close([normc.compile(path)(*graph.inputs)], graph.expected())


@on_both_devices
def test_precision_and_shapes(device):
    model = compiled(block(), device, precision="f16", shapes={"x0": (2, 3, 9, 9)})
    x = noise(2, 3, 9, 9)
    [expected] = run_onnxruntime(block(dynamic=(0, 2, 3)).model(), [x])
    assert 1e-5 < error(model(x), expected) < NETWORK_ERROR["f16"]


def test_compiles_for_a_gpu_that_is_not_there():
    graph = block()
    model = compiled(graph, "cuda:99", arch="sm_80")
    assert (model.device, model.explain(as_json=True)["arch"]) == ("cuda:99", "sm_80")
    with pytest.raises(normc.Error, match="no CUDA"):
        model(*graph.inputs)
    assert_close([model.to("cpu")(*graph.inputs)], graph.expected())
    assert model.device == "cuda:99"


def test_auto_takes_a_gpu_if_there_is_one(why_no_gpu):
    assert compiled(block(), "auto").device == ("cpu" if why_no_gpu else "cuda:0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "not 'gpu'"),
        ({"device": "cuda:-1"}, "not 'cuda:-1'"),
        ({"precision": "f64"}, "not 'f64'"),
        ({"shapes": {"absent": (1, 2)}}, "absent"),
        ({"shapes": (2, 3, 9, 9)}, "shapes must be a dict"),
        ({"shapes": {"x0": 9}}, r"shapes\['x0'\] must be a sequence of integers"),
        ({"shapes": {"x0": (None, 3, 9, 9)}}, r"shapes\['x0'\] must be a sequence of integers"),
        ({"device": "cuda", "arch": "hopper"}, "hopper"),
    ],
)
def test_refuses_options(options, message):
    with pytest.raises(normc.Error, match=message):
        compiled(block(), **options)


def test_errors_have_the_compilers_message():
    with pytest.raises(normc.Error, match=r"^model\.onnx: .*\n.*NonZero") as caught:
        compiled(single("NonZero", (2, 3)))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(normc.Error, match=r"absent\.onnx: No such file"):
        normc.compile("absent.onnx")
    with pytest.raises(TypeError, match="not bytes"):
        normc.compile(b"model")
    with pytest.raises(TypeError, match="give shapes="):
        normc.compile("model.onnx", [noise(2, 3)])


def test_errors_have_the_runtimes_message():
    graph = block(dynamic=(2, 3))
    model = compiled(graph)
    with pytest.raises(normc.Error, match="node 'Conv0'"):
        model(noise(1, 3, 1, 1))
    assert_close([model(*graph.inputs)], graph.expected())


def test_inputs_by_position_or_name():
    graph = Graph()
    a, b = graph.input((2, 3), name="self"), graph.input((2, 3), name="input.1 $(x) é")
    outputs = graph.op("Sub", a, b), graph.op("Relu", a)
    model = normc.compile(save(graph.model(*outputs)), shapes={b: (2, 3)})
    x, y = graph.inputs
    for results in model(x, y), model(x, **{b: y}), model(**{b: y, a: x}):
        assert isinstance(results, tuple)
        assert_close(results, graph.expected(*outputs))
    for inputs, named, message in [
        ((x,), {}, "is missing"),
        ((x, y, y), {}, "got 3 inputs"),
        ((x, y), {a: x}, "'self' is given twice"),
        ((x,), {"z": y}, "no input 'z'"),
    ]:
        with pytest.raises(TypeError, match=message):
            model(*inputs, **named)


@on_both_devices
def test_follows_dynamic_sizes(device):
    graph = single("Relu", (1, 4), dynamic=(0,))
    model = compiled(graph, device)
    # More than are kept.
    for size in [*range(80), 1]:
        x = noise(size, 4)
        np.testing.assert_array_equal(model(x), np.maximum(x, 0))


def test_saves_what_the_command_loads_and_back():
    graph, command = block(), Normc()
    compiled(graph).save(Path("saved.so"))
    assert_close(command.run("saved.so", graph.inputs), graph.expected())
    model = normc.load(command.compile("model.onnx", "cuda"), device="cpu")
    Path("model.so").write_bytes(b"overwritten")
    assert_close([model(*graph.inputs)], graph.expected())
    model.save("model.so")
    assert_close([normc.load("model.so")(*graph.inputs)], graph.expected())


def test_save_writes_through_a_link_and_keeps_the_mode():
    target, link = Path("private.so"), Path("link.so")
    target.touch(0o600)
    link.symlink_to(target)
    compiled(block()).save(link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600
    assert normc.load(target).inputs[0].name == "x0"


def test_failed_save_leaves_the_old_file():
    compiled(block()).save("model.so")
    Path("old.so").write_bytes(b"old")
    before = set(Path().iterdir())
    message = python("""
import resource, normc
model = normc.load("model.so", "cpu")
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for path in "old.so", "absent/new.so", ".":
    try:
        model.save(path)
    except normc.Error as error:
        print(error)
""")
    assert [line.partition(":")[0] for line in message.splitlines()] == [
        f"cannot write {path}" for path in ("old.so", "absent/new.so", ".")
    ]
    assert (Path("old.so").read_bytes(), set(Path().iterdir())) == (b"old", before)


def test_load_names_the_file_and_the_cause():
    compiled(block()).save("cut.so")
    Path("cut.so").write_bytes(Path("cut.so").read_bytes()[:1000])
    causes = {"cut.so": "truncated", "model.onnx": "not a shared library", "no.so": "No such file"}
    for path, cause in causes.items():
        with pytest.raises(normc.Error, match=f"^{path}: .*{cause}"):
            normc.load(path)


@on_both_devices
def test_pickles_by_content(device, monkeypatch):
    graph = block()
    model = compiled(graph, device)
    model(*graph.inputs)
    Path("model.onnx").unlink()
    monkeypatch.setenv("NORM_CACHE_DIR", "empty")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_close([pool.submit(model, *graph.inputs).result()], graph.expected())
    assert_close([copy.deepcopy(model)(*graph.inputs)], graph.expected())


def test_unpickling_opens_no_device_and_imports_no_framework():
    Path("pickled").write_bytes(pickle.dumps(compiled(block(), "cuda", arch="sm_90")))
    printed = python("""
import pickle, sys
model = pickle.load(open("pickled", "rb"))
print(model.device, model.inputs[0].name, "libcuda." in open("/proc/self/maps").read())
print(*{"torch", "cupy", "onnx"} & set(sys.modules))
""")
    assert printed.split() == ["cuda:0", "x0", "False"]


@pytest.mark.parametrize("order", ["normc, torch, triton, onnx", "torch, triton, onnx, normc"])
def test_lives_beside_other_copies_of_openmp_llvm_and_protobuf(order):
    pytest.importorskip("triton")
    graph = block()
    save(graph.model())
    np.save("x.npy", graph.inputs[0])
    python(f"""
import {order}, numpy as np
x = torch.from_numpy(np.load("x.npy")) + torch.zeros(1 << 20).sum()
np.save("y.npy", normc.compile("model.onnx", device="cpu")(x))
""")
    assert_close([np.load("y.npy")], graph.expected())


@on_both_devices
def test_threads_share_a_model(device):
    graph = block(dynamic=(0,))
    model = compiled(graph, device)
    inputs = [noise(1 + seed % 3, *SHAPE[1:], seed=seed) for seed in range(8)]
    expected = [run_onnxruntime(graph.model(), [x])[0] for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(model, inputs * 25)), expected * 25)


def test_run_releases_the_gil():
    """Threads are never made to take turns here, so the other one runs only if a call lets it."""
    model = compiled(single("Conv", (1, 32, 64, 64), (32, 32, 3, 3)))
    x, calling, seen = noise(1, 32, 64, 64), threading.Event(), []
    with model._session() as session:
        plan = session.prepare((x.shape,))
    y, workspace = model(x), model._device.allocate(plan.workspace_bytes)
    arguments = [x.ctypes.data], [y.ctypes.data], workspace.address, 0
    other = threading.Thread(target=lambda: seen.append(calling.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        calling.set()
        for _ in range(2000):
            if not seen:
                plan.run(*arguments)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_dropped_models_are_unloaded():
    def loaded():
        gc.collect()
        return Path("/proc/self/maps").read_text().count("memfd:model")

    graph = block()
    kept = compiled(graph)
    before = loaded()
    for _ in range(3):
        copy.deepcopy(kept)(*graph.inputs)
    assert 0 < before == loaded()


def test_an_old_pytorch_is_named():
    printed = python("""
import torch, normc
torch.__version__ = "2.7.1+cu126"
for way in normc.compile, lambda module: torch.compile(module, backend="normc"):
    try:
        way(torch.nn.ReLU())
    except normc.Error as error:
        print(error)
""")
    assert printed.count("needs PyTorch 2.8 or later, not 2.7.1+cu126") == 2


def test_only_the_extra_cuda_brings_a_cudnn_and_it_accepts_pytorchs_pin():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"] | {"": project["dependencies"]}
    found = [(name, each) for name in extras for each in extras[name] if "cudnn" in each]
    assert found == [("cuda", "nvidia-cudnn-cu12>=9,<10")]


def test_stub_names_what_the_extension_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(body):
        return public(
            node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "_")
            for node in body
        )

    stub = ast.parse(Path(_runtime.__file__).with_name("_runtime.pyi").read_text())
    assert declared(stub.body) == public(vars(_runtime))
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            assert declared(node.body) == public(vars(getattr(_runtime, node.name))), node.name


@on_both_devices
def test_refuses_nan_from_an_overflow_of_f16(device):
    graph = Graph()
    x = graph.random(1, 1, 40, 40)
    graph.norm(graph.op("Conv", graph.input(x), graph.random(8, 1, 3, 3) / 4), 8)
    model = compiled(graph, device, precision="f16")
    assert_close([model(x)], graph.expected(), NETWORK_ERROR["f16"])
    x[0, 0, 3, 3] = 65535
    with pytest.raises(normc.Error, match=r"NaN although the inputs are finite.*bf16"):
        model(x)
    assert np.isfinite(compiled(graph, device, precision="bf16")(x)).all()
    x[0, 0, 3, 3] = np.inf
    assert np.isnan(model(x)).all()
