"""Stored files still give their results. Newer, truncated or foreign ones are refused."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import BUILD, ROOT, assert_close, everywhere, on_both_devices

FROZEN = ROOT / "test" / "Compat" / "v1"
INPUTS = [np.load(FROZEN / f"{name}.npy") for name in ("image", "boxes", "tokens")]
RESULTS = [np.load(FROZEN / f"{name}.npy") for name in ("shares", "regions", "summary")]


def frozen_bytecode():
    return (FROZEN / "model.mlirbc").read_bytes()


def refuses_bytecode(normc, content, *saying):
    Path("bad.mlirbc").write_bytes(content)
    normc.refuses_model("bad.mlirbc", *saying)


def replaced_once(content, old, new):
    assert content.count(old) == 1
    return content.replace(old, new)


@everywhere
@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc"])
def test_frozen_ir_gives_the_frozen_results(normc, name, target):
    assert_close(normc.run(FROZEN / name, INPUTS, target, outputs=len(RESULTS)), RESULTS)


@on_both_devices
def test_frozen_library_gives_the_frozen_results(normc, device):
    assert_close(normc.run(FROZEN / "model.so", INPUTS, device, outputs=len(RESULTS)), RESULTS)


@on_both_devices
@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc", "model.so"])
@pytest.mark.parametrize(
    ("version", "ports"),
    [
        ("v2", ("x skip filter", "result sum")),
        ("v3", ("picture grid filter boxes", "sums regions labels")),
    ],
)
def test_later_versions_give_their_frozen_results(normc, version, ports, name, device):
    folder = FROZEN.with_name(version)
    inputs, results = (
        [np.load(folder / f"{each}.npy") for each in names.split()] for names in ports
    )
    assert_close(normc.run(folder / name, inputs, device, outputs=len(results)), results)


@pytest.mark.parametrize("encoding", [5, 6])
def test_each_of_mlirs_encodings_keeps_a_fused_convolution(tmp_path, encoding):
    opt, source = BUILD / "bin" / "norm-opt", FROZEN.with_name("v2") / "model.mlir"
    options = [
        "--emit-bytecode",
        f"--emit-bytecode-version={encoding}",
        "-o",
        tmp_path / "m.mlirbc",
    ]
    subprocess.run([opt, source, *options], check=True)
    assert subprocess.check_output([opt, options[-1]]) == subprocess.check_output([opt, source])


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_frozen_bytecode_holds_the_frozen_text(version):
    folder = FROZEN.with_name(version)
    text, bytecode = (
        subprocess.check_output([BUILD / "bin" / "norm-opt", folder / name], text=True)
        for name in ("model.mlir", "model.mlirbc")
    )
    assert "norm.fused_convolution" in text
    assert bytecode == text


# MLIR stores a small number n as the byte 2n + 1.
def test_bytecode_of_a_newer_dialect(normc):
    # The version is section 7 of the dialect's entry, and has a length of 1.
    newer = replaced_once(frozen_bytecode(), b"\x07\x03\x03", b"\x07\x03\x7f")
    refuses_bytecode(normc, newer, "holds version 63 of the norm dialect", "reads versions up to")


def test_bytecode_of_a_newer_mlir(normc):
    newer = replaced_once(frozen_bytecode(), b"ML\xefR\x0d", b"ML\xefR\x7f")
    refuses_bytecode(normc, newer, "bytecode version 63 is newer than the current version")


def test_truncated_bytecode(normc):
    whole = frozen_bytecode()
    for length in [*range(4, len(whole), len(whole) // 20), len(whole) - 1]:
        refuses_bytecode(normc, whole[:length], "the bytecode is truncated")
        assert re.search(r"end of the bytecode|bytes when only \d+ remain", normc.stderr)


@pytest.mark.parametrize("name", ["model.so", "image.npy"])
def test_foreign_file_named_as_bytecode(normc, name):
    refuses_bytecode(normc, (FROZEN / name).read_bytes(), "not MLIR bytecode")


def test_bytecode_of_a_foreign_dialect(normc):
    refuses_bytecode(normc, replaced_once(frozen_bytecode(), b"\0norm\0", b"\0acme\0"), "'acme'")


def test_bytecode_with_a_newer_op(normc):
    newer = replaced_once(frozen_bytecode(), b"\0softmax\0", b"\0hardmax\0")
    refuses_bytecode(normc, newer, "norm.hardmax")
