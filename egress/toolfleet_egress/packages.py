"""Installs a `uvx` or `npx` server once, so that the pod runs the program itself."""

import importlib.metadata
import json
import re
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

Environment = dict[str, str]


class InstallError(Exception):
    pass


def _run(env: Environment, tree: Path, *command: str, lines: str | None = None) -> str:
    result = subprocess.run(command, env=env, cwd=tree, input=lines or "", stdout=subprocess.PIPE, text=True)
    if result.returncode:
        raise InstallError(f"{Path(command[0]).name} {command[1]} exited with code {result.returncode}.")
    return result.stdout


def requirement(package: str) -> str:
    """uvx spells a version `NAME@1.2`."""
    return re.sub(r"@(?=\d[\w.!+]*$)", "==", package.removesuffix("@latest"))


def choose(programs: list[str], name: str, wanted: str | None) -> str:
    choice = wanted or (programs[0] if len(programs) == 1 else name)
    if choice not in programs:
        raise InstallError(f"The package has no program {choice!r}; set `executable` to one of {programs}.")
    return choice


def python(
    packages: list[str], executable: str | None, lock: str | None, tree: Path, env: Environment
) -> tuple[Path, str]:
    """Returns the program, and the versions as text that `lock` takes."""
    uv, env = find_uv_bin(), {"UV_SYSTEM_CERTS": "1", "UV_LINK_MODE": "copy", **env, "VIRTUAL_ENV": str(tree / "venv")}
    _run(env, tree, uv, "venv", "--quiet", "--clear", "--python", sys.executable, "venv")
    _run(env, tree, uv, "pip", "install", "--requirements", "-", lines=lock or "\n".join(map(requirement, packages)))
    name = re.split(r"[^-\w.]", packages[0])[0]
    found = importlib.metadata.distributions(name=name, path=[str(p) for p in tree.glob("venv/lib/*/site-packages")])
    programs = [
        file.name for one in found for file in one.files or [] if file.parent.name == "bin" and ".." in file.parts
    ]
    program = tree / "venv/bin" / (executable or choose(programs, name, None))
    return program, _run(env, tree, uv, "pip", "freeze", "--quiet")


def node(
    packages: list[str], executable: str | None, lock: str | None, tree: Path, env: Environment
) -> tuple[Path, str]:
    options = ("--no-audit", "--no-fund", "--no-update-notifier", "--omit-lockfile-registry-resolved")
    manifest, lock_file = tree / "package.json", tree / "package-lock.json"
    manifest.write_text(json.dumps(json.loads(lock)["packages"][""] if lock else {}))
    if lock:
        lock_file.write_text(lock)
    print(_run(env, tree, "npm", *(["ci"] if lock else ["install", *packages]), *options))
    installed = json.loads(lock_file.read_text())["packages"]
    (name,) = installed[""]["dependencies"]
    programs = installed[f"node_modules/{name}"].get("bin", {})
    distinct = list({target: program for program, target in programs.items()}.values())
    choice = choose(list(programs) if executable or len(distinct) > 1 else distinct, name.split("/")[-1], executable)
    return tree / "node_modules/.bin" / choice, lock_file.read_text()
