import os
import sys

import lit.formats

config.name = "normc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
# v1 and v2 hold frozen fixtures.
config.excludes = ["EndToEnd", "Runtime", "Unit", "v1", "v2", "v3"]
config.test_source_root = os.path.dirname(__file__)
# conda-forge keeps FileCheck, not and split-file there.
test_tools = os.path.join(config.llvm_tools_dir, "..", "libexec", "llvm")
config.environment["PATH"] = os.pathsep.join(
    [config.norm_tools_dir, config.llvm_tools_dir, test_tools, config.environment["PATH"]]
)
config.environment["NORM_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
# A capture must not outlive the CHECK-LABEL block that made it.
config.substitutions.append((r"\bFileCheck\b", "FileCheck --enable-var-scope"))

examples = os.path.join(config.test_source_root, "..", "examples")
with open(os.path.join(examples, "to-llvm.pipeline")) as file:
    to_llvm = " ".join(file.read().split())
link_printing = "--shared-libs=" + ",".join(
    os.path.join(config.llvm_libraries_dir, f"libmlir_{name}_utils.so")
    for name in ("runner", "c_runner")
)
config.substitutions += [
    ("%compare", f"{sys.executable} %S/compare.py --libraries={config.llvm_libraries_dir}"),
    ("%plugin", os.path.join(config.norm_libraries_dir, "NormPlugin.so")),
    ("%link_printing", link_printing),
    ("%link_runtime", f"{link_printing},{config.norm_libraries_dir}/libnormrt.so"),
    ("%examples", examples),
    ("%lower_upstream", f"--pass-pipeline='{to_llvm}'"),
]
