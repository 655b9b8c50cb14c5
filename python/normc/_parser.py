"""The parser of the commands that are written in Python."""

import argparse
from typing import NoReturn

from normc._runtime import Error


class Parser(argparse.ArgumentParser):
    """Raises a bad option like any other fault, so that it too gives exit status 1."""

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see {self.prog} --help")
