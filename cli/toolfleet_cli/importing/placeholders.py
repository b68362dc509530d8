"""The variables that a client fills in: `${NAME}`, `${NAME:-default}`, `${env:NAME}` and `${input:id}`."""

import os
import re
from pathlib import Path

PLACEHOLDER = re.compile(r"\$\{(?:env:|input:)?([-\w.]+)(?::-([^}$]*))?\}")
_HOME = ("HOME", "USERPROFILE", "userHome")
_PROJECT = ("PWD", "workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR")
_PLACES = re.compile(r"USER(NAME)?|LOGNAME|PATH|TMPDIR|TE?MP|(LOCAL)?APPDATA|XDG_[A-Z]+_(HOME|DIR)")


def placeholder(name: str) -> str:
    return "${" + re.sub(r"\W+", "_", name.lstrip("-")) + "}"


def filled(text: str) -> str:
    """With the places of this machine, and with defaults. What stays open is for a Secret to supply."""
    return PLACEHOLDER.sub(lambda found: _place(found) or found[2] or found[0], text.replace("${/}", os.sep))


def _place(found: re.Match[str]) -> str | None:
    name = found[1]
    if found[0].startswith("${input:"):
        return None
    if name in _HOME:
        return str(Path.home())
    if name in _PROJECT:
        return "."
    if name == "pathSeparator":
        return os.sep
    return os.environ.get(name) if _PLACES.fullmatch(name) else None
