"""No folder imports upward or in a circle."""

import ast
import graphlib
import re
from collections import defaultdict

import pytest
from command import ROOT

# From the bottom up. A folder may use those before it, and its subfolders count as part of it.
RUNTIME = ["Functions", "Target", "Runtime/Core", "Runtime/Ops", "Runtime/CPU", "Runtime/CUDA"]
RUNTIME += ["Runtime/Models", "Runtime/Api"]
COMPILER = ["Functions", "Target", "Dialect", "Import", "Analysis", "Transforms", "Conversion"]
COMPILER += ["Pipeline", "Compiler"]
# Later than, and yet independent of, each other.
APART = [("Conversion", "Transforms"), ("Analysis", "Import")]
APART += [("Transforms", "Import"), ("Conversion", "Import"), ("Pipeline", "Import")]
APART += [("Runtime/Models", "Runtime/CPU"), ("Runtime/Models", "Runtime/CUDA")]

LIB = ROOT / "lib"
SOURCES = [path for path in LIB.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh")]


def includes(path):
    return re.findall(r'^\s*#\s*include ["<](.*)[">]', path.read_text(), re.M)


def folder_edges():
    for path in SOURCES:
        for name in includes(path):
            roots = [LIB / "Runtime", LIB] if path.is_relative_to(LIB / "Runtime") else [LIB]
            for used in [root / name for root in roots if (root / name).is_file()][:1]:
                if used.parent != path.parent:
                    yield path, used


def layer_of(path):
    names = [name for name in {*RUNTIME, *COMPILER} if path.is_relative_to(LIB / name)]
    assert len(names) == 1, f"{path} is in no layer"
    return names[0]


def assert_no_circle(edges):
    graph = defaultdict(set)
    for user, used in edges:
        graph[user].add(used)
    assert len(graph) > 5
    graphlib.TopologicalSorter(graph).prepare()


def test_cpp_includes_only_point_down():
    for path, used in folder_edges():
        pair = layer_of(path), layer_of(used)
        order = RUNTIME if pair[0] in RUNTIME else COMPILER
        assert pair[1] in order[: order.index(pair[0]) + 1], f"{path} includes {used}"
        assert pair not in APART, f"{path} includes {used}"


def test_cpp_folders_form_no_circle():
    assert_no_circle((path.parent, used.parent) for path, used in folder_edges())


@pytest.mark.parametrize(
    ("folders", "forbidden"),
    [
        (["Target", "Functions", "Runtime"], r"mlir/|llvm/|NormDialect/"),
        (["Target", "Functions", "Runtime/Core", "Runtime/Ops", "Runtime/CPU"], r"cuda|cudnn"),
        (["Dialect", "Analysis", "Import"], r"mlir/Pass/|NormDialect/Passes"),
    ],
)
def test_what_a_layer_knows_nothing_of(folders, forbidden):
    paths = [path for path in SOURCES if any(path.is_relative_to(LIB / each) for each in folders)]
    assert paths
    assert not [
        (path, name) for path in paths for name in includes(path) if re.match(forbidden, name)
    ]


def test_passes_are_put_together_only_at_the_top():
    """One header declares them all, so an include would not show this."""
    users = {layer_of(path) for path in SOURCES if re.search(r"createNorm\w+\(", path.read_text())}
    assert users == {"Pipeline", "Compiler"}


PACKAGE = ROOT / "python"


def python_edges():
    """Also the imports that wait for a function to be called, or for a type checker."""
    for path in (PACKAGE / "normc").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [(f"{node.module}.{each.name}", node.module) for each in node.names]
            elif isinstance(node, ast.Import):
                names = [(each.name,) for each in node.names]
            elif isinstance(node, ast.Constant) and re.fullmatch(
                r"normc\.\w+[\w.]*", str(node.value)
            ):
                names = [(node.value,)]
            else:
                continue
            for spellings in names:
                stems = [PACKAGE / name.replace(".", "/") for name in spellings]
                files = [
                    x for stem in stems for x in (stem.with_suffix(".py"), stem / "__init__.py")
                ]
                if not stems[0].with_suffix(".pyi").exists():
                    for used in [file for file in files if file.exists()][:1]:
                        yield path.relative_to(PACKAGE), used.relative_to(PACKAGE)


def test_python_folders_form_no_circle():
    """Within each package, a subpackage counts as one module."""

    def siblings(user, used):
        depth = next(
            at
            for at, pair in enumerate(zip(user.parts, used.parts, strict=False))
            if len(set(pair)) > 1
        )
        return "/".join(user.parts[: depth + 1]), "/".join(used.parts[: depth + 1])

    assert_no_circle(siblings(*edge) for edge in python_edges() if edge[0] != edge[1])
