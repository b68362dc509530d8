"""The entry point of `toolfleet` and `kubectl toolfleet`."""

import os
import sys


def main() -> None:
    program = "kubectl toolfleet" if os.path.basename(sys.argv[0]).startswith("kubectl-") else "toolfleet"
    if sys.argv[1:] in (["--help"], ["-h"]):
        # Loading click takes several times as long as starting Python. help.txt is the output of
        # `python -m toolfleet_cli.commands`, and a test keeps it so.
        with open(os.path.join(os.path.dirname(__file__), "help.txt"), encoding="utf-8") as text:
            sys.stdout.write(text.read().replace("toolfleet", program, 1))
        return
    from toolfleet_cli.commands import cli

    cli(prog_name=program)
