"""The cache of compiled models, which normc.compile shares with the command."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest
from command import BUILD, assert_close, save, shared_library
from graphs import noise
from small_model import block

import normc

MODELS = Path("cache/models")
HOUR, DAY, GIGABYTE = 3600, 86400, 1 << 30

# Half of the first write to the cache arrives. Then the process is killed, or the disk is full.
INTERRUPTED_WRITE = r"""
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void *data, size_t size) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) < 0 || !strstr(path, "/cache/models/"))
    return syscall(SYS_write, file, data, size);
  syscall(SYS_write, file, data, size / 2);
  if (getenv("KILL"))
    raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}
"""


@pytest.fixture(autouse=True)
def graph(_empty_folder, monkeypatch):
    monkeypatch.setenv("NORM_CACHE_DIR", "cache")
    graph = block(dynamic=(0,))
    save(graph.model())
    return graph


@pytest.fixture
def interrupted_write():
    return shared_library(INTERRUPTED_WRITE)


def entries():
    return {file.name: file.stat().st_ino for file in MODELS.glob("*.so")}


def assert_compiles(graph, path="model.onnx"):
    assert_close([normc.compile(path, device="cpu")(*graph.inputs)], graph.expected())


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def sparse_file(name, size, seconds):
    MODELS.mkdir(parents=True, exist_ok=True)
    with (MODELS / name).open("wb") as file:
        file.truncate(size)
    age(MODELS / name, seconds)


def test_same_content_is_one_entry_wherever_it_lies(graph):
    assert_compiles(graph)
    first = entries()
    Path("other").mkdir()
    options = {"save_as_external_data": True, "size_threshold": 0}
    onnx.save(graph.model(), "other/renamed.onnx", **options)
    assert_compiles(graph, "other/renamed.onnx")
    assert len(first) == 1
    assert entries() == first


def test_new_weights_at_the_same_path_and_time_are_noticed(graph):
    assert_compiles(graph)
    before = Path("model.onnx").stat()
    graph.constants[0].raw_data = noise(8, 3, 3, 3).tobytes()
    os.utime(save(graph.model()), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_compiles(graph)


def test_each_option_is_part_of_the_key():
    options = [
        {"device": "cpu"},
        {"device": "cpu", "precision": "f16"},
        {"device": "cpu", "shapes": {"x0": (2, 3, 8, 10)}},
        {"device": "cuda", "arch": "sm_90"},
        {"device": "cuda", "arch": "sm_80"},
    ]
    for each in options * 2:
        normc.compile("model.onnx", **each)
    assert len(entries()) == len(options)


def test_a_copy_of_the_compiler_shares_entries_and_another_build_does_not(graph):
    def compile_with_copy():
        command = ["./normc", "compile", "model.onnx", "--device=cpu", "-o", "model.so"]
        libraries = f"{BUILD}/lib:{BUILD}/lib/normc"
        subprocess.run(command, env=os.environ | {"LD_LIBRARY_PATH": libraries}, check=True)

    assert_compiles(graph)
    first = entries()
    copy = Path(shutil.copy(BUILD / "bin" / "normc", "normc"))
    compile_with_copy()
    assert entries() == first
    notes = subprocess.check_output(["readelf", "--notes", copy], text=True)
    build_id = bytes.fromhex(notes.partition("Build ID:")[2].split()[0])
    copy.write_bytes(copy.read_bytes().replace(build_id, build_id[::-1]))
    compile_with_copy()
    copy.unlink()
    assert len(entries()) == 2


def test_a_key_stands_for_the_model_but_not_for_the_options(graph):
    def compile_as(key, *options):
        command = [BUILD / "bin" / "normc", "compile", "model.onnx", "-o", "model.so", *options]
        return subprocess.run([*command, "--device=cpu", f"--cache-key={key}"]).returncode

    assert compile_as("one") == 0
    Path("model.onnx").unlink()
    Path("model.so").unlink()
    assert compile_as("one") == 0
    assert_close([normc.load("model.so", "cpu")(*graph.inputs)], graph.expected())
    assert compile_as("two") == compile_as("one", "--precision=f16") == 1
    assert compile_as("one", "--shape=x0=2x8x6x6") == 1


def test_least_recently_used_entries_go_first(graph):
    assert_compiles(graph)
    [used] = entries()
    age(MODELS / used, 6 * DAY)
    assert_compiles(graph)
    for days in range(1, 6):
        sparse_file(f"normc-{days}.so", GIGABYTE, days * DAY)
    sparse_file("not-ours", 1, 30 * DAY)
    normc.compile("model.onnx", device="cpu", precision="f16")
    assert sum(file.stat().st_size for file in MODELS.iterdir()) <= 4 * GIGABYTE
    assert {used, "normc-1.so"} <= set(entries())
    assert (MODELS / "not-ours").exists()


def test_entries_expire_after_a_week(graph):
    sparse_file("normc-old.so", 1, 8 * DAY)
    assert_compiles(graph)
    assert "normc-old.so" not in entries()


def test_damaged_entry_is_replaced(graph):
    assert_compiles(graph)
    [entry] = MODELS.glob("*.so")
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    assert_compiles(graph)
    assert entry.read_bytes() == whole


def test_killed_writer_leaves_no_entry_and_its_leftover_is_pruned(graph, interrupted_write):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_PRELOAD", interrupted_write)
        patch.setenv("KILL", "1")
        with pytest.raises(normc.Error, match=signal.strsignal(signal.SIGKILL)):
            normc.compile("model.onnx", device="cpu")
    [leftover] = MODELS.glob("*.part")
    assert leftover.stat().st_size > 0
    assert not entries()

    assert_compiles(graph)
    assert leftover.exists(), "it could be a live writer's"
    age(leftover, HOUR)
    normc.compile("model.onnx", device="cpu", precision="f16")
    assert not leftover.exists()
    assert len(entries()) == 2


def test_full_disk_only_loses_the_entry(graph, interrupted_write, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", interrupted_write)
    assert_compiles(graph)
    assert not list(MODELS.glob("normc-*"))


def test_processes_share_it_while_it_is_being_deleted(graph):
    program = """
import sys, normc
for precision in ("f32", "f16") * 3:
    normc.compile("model.onnx", device="cpu", precision=precision).save(sys.argv[1] + precision)
"""
    processes = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "abc"]
    while any(process.poll() is None for process in processes):
        shutil.rmtree("cache", ignore_errors=True)
        time.sleep(0.05)
    assert [process.returncode for process in processes] == [0, 0, 0]
    for precision in ("f32", "f16"):
        assert len({Path(name + precision).read_bytes() for name in "abc"}) == 1
    assert_close([normc.load("af32", "cpu")(*graph.inputs)], graph.expected())
