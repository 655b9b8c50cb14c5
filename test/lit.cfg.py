import os

import lit.formats

config.name = "normc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["EndToEnd", "Runtime", "Unit"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join(
    [config.norm_tools_dir, config.llvm_tools_dir, config.environment["PATH"]]
)
# A capture must not outlive the CHECK-LABEL block that made it.
config.substitutions.append((r"\bFileCheck\b", "FileCheck --enable-var-scope"))
