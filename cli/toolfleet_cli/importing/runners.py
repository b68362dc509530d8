"""Understands a command line: which package, image or URL it runs, and with which arguments."""

import re
import shlex
from collections.abc import Collection

from toolfleet_cli.importing.clients import is_sse
from toolfleet_cli.importing.credentials import is_path
from toolfleet_cli.importing.entry import CannotImport, Entry
from toolfleet_cli.importing.placeholders import filled

Flags = list[tuple[str, str]]

# The options of each runner that take no value. Any other takes one.
_UV_SWITCHES = {
    *("-n", "-q", "-v", "-U", "--quiet", "--verbose", "--isolated", "--refresh", "--upgrade", "--reinstall"),
    *("--offline", "--native-tls", "--system-certs", "--managed-python", "--compile-bytecode", "--frozen"),
}
_NPX_SWITCHES = {
    *("-y", "-q", "-s", "--yes", "--no", "--quiet", "--silent", "--bun", "--force", "--prefer-online"),
    *("--prefer-offline", "--ignore-existing", "--ignore-scripts", "--legacy-peer-deps"),
}
_DOCKER_SWITCHES = {
    *("-i", "-t", "-it", "-ti", "-q"),
    *("--interactive", "--tty", "--rm", "--init", "--read-only", "--quiet"),
}
_DOCKER_LOST = {"-d", "-P", "--detach", "--privileged", "--publish-all", "--sig-proxy", "--oom-kill-disable"}
_RUNNERS = {
    "uvx": ("uvx", "uv tool run", "uv run", "pipx run"),
    "npx": ("npx", "bunx", "pnpx", "bun x", "pnpm dlx", "yarn dlx", "npm exec"),
    "docker": ("docker run", "docker container run", "podman run", "nerdctl run"),
}


def understand(entry: Entry) -> None:
    """Fills in the source in `spec`, and leaves the server's own arguments in `words`."""
    original = _unwrap(entry)
    words = [_program(original[0]), *original[1:]]
    for runner, spellings in _RUNNERS.items():
        for spelling in map(str.split, spellings):
            if words[: len(spelling)] == spelling:
                rest = words[len(spelling) :]
                if runner == "docker":
                    return _docker(entry, rest)
                if _npx(entry, rest) if runner == "npx" else _uvx(entry, rest, project=spelling == ["uv", "run"]):
                    return None
    entry.spec["command"], entry.words = original[:1], original[1:]
    return None


def _program(word: str) -> str:
    return re.sub(r"\.(exe|cmd|bat)$", "", re.split(r"[/\\]", word)[-1].lower())


def _unwrap(entry: Entry) -> list[str]:
    """The command line without `cmd /c`, `wsl`, `env` or a plain `sh -c` around it."""
    words = entry.words
    while words:
        first, rest = _program(words[0]), words[1:]
        if re.match(r"[-\w.]+\s", words[0]):  # a whole line, and not a path with a space in it
            words = [word.strip("\"'") for word in _split(words[0], posix=False)] + rest
        elif first == "cmd" and rest and rest[0].lower() in ("/c", "/k", "/d", "/s", "/q"):
            words = [words[0], *rest[1:]] if rest[1:] and re.fullmatch("/[a-zA-Z]", rest[1]) else rest[1:]
        elif first == "env" and rest and (setting := re.fullmatch(r"(\w+)=(.*)", rest[0], re.DOTALL)):
            entry.env[setting[1]] = setting[2]
            words = [words[0], *rest[1:]]
        elif first in ("env", "wsl") and rest and not rest[0].startswith("-"):
            words = rest
        elif first in ("sh", "bash", "zsh") and len(rest) == 2 and rest[0] in ("-c", "-lc") and _is_plain(rest[1]):
            words = ["env", *_split(rest[1], posix=True)]
        else:
            return words
    raise CannotImport("its command runs nothing.")


def _is_plain(script: str) -> bool:
    return not re.search(r"[;&|<>`$*~\n]", script)


def _split(line: str, posix: bool) -> list[str]:
    try:
        return shlex.split(line, posix=posix)
    except ValueError:
        raise CannotImport("its command has an unclosed quote.") from None


def _options(words: list[str], switches: Collection[str]) -> tuple[Flags, str, list[str]]:
    """The leading options, the word after them, and the rest."""
    flags, queue = [], iter(words)
    for word in queue:
        if word == "--":
            word = next(queue, "")
        elif word.startswith("-"):
            flag, equals, value = word.partition("=")
            if re.match(r"-[epvw][^=]", word):  # the value follows the letter
                flags.append((word[:2], word[2:]))
            else:
                flags.append(
                    (flag, value if equals or flag in switches or flag.startswith("--no-") else next(queue, ""))
                )
            continue
        return flags, word, list(queue)
    raise CannotImport("its command names nothing to run.")


def _values(flags: Flags, *names: str) -> list[str]:
    return [value for flag, value in flags if flag in names]


def _note_lost(entry: Entry, flags: Flags, runner: str, kept: Collection[str]) -> None:
    if lost := dict.fromkeys(flag for flag, _ in flags if flag not in kept):
        entry.notes.append(f"Options of {runner} that do not carry over: {', '.join(lost)}.")


def _uvx(entry: Entry, words: list[str], project: bool) -> bool:
    """False if it runs code from this machine."""
    flags, target, arguments = _options(words, _UV_SWITCHES)
    sources, extras = _values(flags, "--from", "--spec"), _values(flags, "--with", "-w")
    extras = [part for extra in extras for part in re.split(r",\s*(?=[A-Za-z])(?![^\[]*\])", extra)]
    if project:  # `uv run --with PACKAGE PROGRAM` needs no project
        if (
            not extras
            or _values(flags, "--directory", "--project")
            or any(w.endswith(".py") for w in (target, *arguments))
        ):
            return False
        sources, extras = extras[:1], extras[1:]
    if any(is_path(filled(word)) for word in (*sources, *extras, target)):
        return False
    entry.spec["uvx"] = {"package": sources[0], "executable": target} if sources else {"package": target}
    entry.spec["uvx"] |= {"with": extras} if extras else {}
    entry.words = arguments
    _note_lost(entry, flags, "uvx", {"--from", "--spec", "--with", "-w", "--no-cache", *_UV_SWITCHES})
    return True


def _npx(entry: Entry, words: list[str]) -> bool:
    flags, target, arguments = _options(words, _NPX_SWITCHES)
    packages = _values(flags, "-p", "--package")
    name = re.sub(r"(?<=.)@.*", "", packages[0] if packages else target)
    if len(packages) > 1 or is_path(filled(name)) or name in ("tsx", "ts-node", "node"):
        return False
    if name in ("mcp-remote", "supergateway") and _bridge(entry, name, arguments):
        return True
    entry.spec["npx"] = {"package": packages[0], "executable": target} if packages else {"package": target}
    entry.words = arguments[arguments[:1] == ["--"] :]
    _note_lost(entry, flags, "npx", {"-p", "--package", *_NPX_SWITCHES})
    return True


def _bridge(entry: Entry, program: str, words: list[str]) -> bool:
    """These programs only turn a URL into stdio, which a gateway does itself."""
    pairs = list(zip(["", *words], words, strict=False))
    urls = [(before, word) for before, word in pairs if re.match("https?://", word)]
    if not urls or "--stdio" in words:
        return False
    (flag, entry.url), entry.words = urls[0], []
    if flag == "--sse" or "sse-only" in words or (flag != "--streamableHttp" and is_sse(entry.url)):
        entry.spec["transport"] = "sse"
    for before, word in pairs:
        given = re.sub(r"\$\{(\w+)\}", lambda found: entry.env.get(found[1], found[0]), word)
        name, _, value = given.partition(":")
        entry.headers |= {name.strip(): value.strip()} if before == "--header" and value else {}
        entry.headers |= {"Authorization": f"Bearer {given}"} if before == "--oauth2Bearer" else {}
    flags = [(found[0], "") for word in words if (found := re.match(r"--[a-zA-Z][-\w]*(?==|$)", word))]
    kept = {"--sse", "--streamableHttp", "--transport", "--allow-http"}
    _note_lost(entry, flags, program, kept | ({"--header", "--oauth2Bearer"} & set(words)))
    if unused := [name for name in entry.env if not any(f"${{{name}}}" in word for word in words)]:
        entry.notes.append(f"Variables of {program} that do not carry over: {', '.join(unused)}.")
    entry.env = {}
    return True


def _docker(entry: Entry, words: list[str]) -> None:
    flags, entry.spec["image"], entry.words = _options(words, _DOCKER_SWITCHES | _DOCKER_LOST)
    # The container sees only the variables that the command line hands on.
    settings = [setting.partition("=") for setting in _values(flags, "-e", "--env")]
    entry.env = {name: value if given else entry.env.get(name, f"${{{name}}}") for name, given, value in settings}
    entry.spec["workingDir"] = next(reversed(_values(flags, "-w", "--workdir")), None)
    entry.spec["command"] = _values(flags, "--entrypoint")[-1:]
    for mount in _values(flags, "-v", "--volume", "--mount"):
        shown = re.sub(r"(volume-opt|\bo)=.*|(?<![^/])[^/]*@", "", mount)  # options and addresses can hold a password
        entry.notes.append(f"The mount {shown} does not carry over; use volumes and volumeMounts.")
    kept = ("-e", "--env", "-w", "--workdir", "--entrypoint", "-v", "--volume", "--mount", "--name", "--pull")
    _note_lost(entry, flags, "docker run", {*kept, *_DOCKER_SWITCHES})
