"""A compiler launcher that takes each object from the build folder in $NORM_REUSED_BUILD.

With it a wheel is configured, linked and packed for real, without minutes of compiling.
"""

import os
import re
import shutil
import sys
from pathlib import Path


def built(output: str) -> Path | None:
    build = Path(os.environ["NORM_REUSED_BUILD"])
    # nanobind's sources lie wherever pip has put them, and so do their objects.
    if match := re.match(r".*/nanobind-static\.dir/", output):
        return next((build / match[0]).rglob(Path(output).name), None)
    return build / output if (build / output).exists() else None


def main(command: list[str]) -> None:
    output = command[command.index("-o") + 1]
    if not (source := built(output)):
        os.execvp(command[0], command)
    shutil.copyfile(source, output)
    Path(command[command.index("-MF") + 1]).write_text(f"{output}:\n")


if __name__ == "__main__":
    main(sys.argv[1:])
