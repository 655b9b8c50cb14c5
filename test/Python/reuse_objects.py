"""A compiler launcher that takes each object from the build folder in $NORM_REUSED_BUILD.

With it a wheel is configured, linked and packed for real, without minutes of compiling.
"""

import os
import shutil
import sys
from pathlib import Path


def main(command: list[str]) -> None:
    output = command[command.index("-o") + 1]
    source = Path(os.environ["NORM_REUSED_BUILD"], output)
    if not source.exists():
        os.execvp(command[0], command)
    shutil.copyfile(source, output)
    Path(command[command.index("-MF") + 1]).write_text(f"{output}:\n")


if __name__ == "__main__":
    main(sys.argv[1:])
