"""Run a program with covey in the place of scikit-learn."""

import argparse
import os
import runpy
import sys

from covey import patch_sklearn


def main() -> None:
    parser = argparse.ArgumentParser("python -m covey", usage="%(prog)s [-m] program [args ...]", description=__doc__)
    parser.add_argument("-m", action="store_true", help="the program is a module's name, not a script's path")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="and its own arguments")
    given = parser.parse_args()
    if not given.program:
        parser.error("give a script to run")
    sys.argv[:] = program, *_ = given.program
    if not (given.m or os.path.exists(program)):
        parser.error(f"there is no file {program!r}")
    patch_sklearn()
    if given.m:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:  # as Python would: the script's folder, not the current one
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    runpy.run_path(os.path.abspath(program), run_name="__main__")


if __name__ == "__main__":
    main()
