"""The entry point of `toolfleet` and `kubectl toolfleet`."""

import io
import os
import sys

HELP_BREAK = "\f\n"  # between the pages of help.txt


def main() -> None:
    program = "kubectl toolfleet" if os.path.basename(sys.argv[0]).startswith("kubectl-") else "toolfleet"
    if sys.argv[-1] in ("--help", "-h") and (page := _stored_help(sys.argv[1:-1])):
        sys.stdout.write(page.replace("toolfleet", program, 1))
        return
    from toolfleet_cli.commands import cli

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as JSON and manifests must be, whatever the locale
    cli(prog_name=program)


def _stored_help(command: list[str]) -> str | None:
    """Loading click takes several times as long as starting Python, so `make generate` stores what it would print."""
    usage = " ".join(["Usage: toolfleet", *command, "[OPTIONS]"])
    with open(os.path.join(os.path.dirname(__file__), "help.txt"), encoding="utf-8") as pages:
        return next((page for page in pages.read().split(HELP_BREAK) if page.startswith(usage)), None)
