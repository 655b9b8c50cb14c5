"""The cache on a folder that many machines mount, or that cannot be written."""

import os
import subprocess
from pathlib import Path

import pytest
from command import BUILD, assert_close, save, shared_library
from graphs import single
from small_model import block

import normc

MODELS = Path("cache/models")
READ_ONLY = r"""
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int refuse(void) { errno = EROFS; return -1; }
int utime(const char *path, const void *times) { return refuse(); }
int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  if (flags & O_CREAT && strstr(path, "cache/"))
    return refuse();
  return syscall(SYS_open, path, flags, va_arg(rest, int));
}
int open64(const char *path, int flags, ...) __attribute__((alias("open")));
"""
CLOCK_A_MONTH_AHEAD = r"""
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
  int status = syscall(SYS_clock_gettime, clock, time);
  time->tv_sec += clock == CLOCK_REALTIME ? 30 * 86400 : 0;
  return status;
}
"""
# Over NFS, the pages of a file that another machine has replaced can no longer be read.
STALE_MAPPINGS = r"""
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *address, size_t size, int protection, int flags, int file, long offset) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/cache/models/"))
    raise(SIGBUS);
  return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}
void *mmap64(void *, size_t, int, int, int, long) __attribute__((alias("mmap")));
"""


def compile_as(key, machine=None):
    """With a key, a model that the cache has need not exist. `machine` is C that changes libc."""
    environment = os.environ | {"NORM_CACHE_DIR": "cache"}
    if machine:
        environment["LD_PRELOAD"] = shared_library(machine)
    command = [BUILD / "bin/normc", "compile", "model.onnx", "--device=cpu", "-o", "model.so"]
    Path("model.so").unlink(missing_ok=True)
    subprocess.run([*command, f"--cache-key={key}"], env=environment, check=True)
    return normc.load("model.so", "cpu")


@pytest.fixture
def graph():
    graph = block()
    save(graph.model())
    compile_as("first")
    return graph


def test_a_read_only_cache_serves_what_it_has_and_the_rest_is_compiled(graph):
    [entry] = MODELS.iterdir()
    assert_close([compile_as("second", READ_ONLY)(*graph.inputs)], graph.expected())
    Path("model.onnx").unlink()
    assert_close([compile_as("first", READ_ONLY)(*graph.inputs)], graph.expected())
    assert list(MODELS.iterdir()) == [entry]


def test_a_machine_with_a_wrong_clock_prunes_nothing_that_is_fresh(graph):
    (MODELS / "normc-live.part").touch()
    before = set(MODELS.iterdir())
    compile_as("second", CLOCK_A_MONTH_AHEAD)
    assert before < set(MODELS.iterdir())


def test_no_entry_is_mapped_into_memory():
    # LLVM maps only a file of four pages or more.
    graph = single("MatMul", (1, 256), (256, 256))
    save(graph.model())
    compile_as("large")
    Path("model.onnx").unlink()
    assert_close([compile_as("large", STALE_MAPPINGS)(*graph.inputs)], graph.expected())
