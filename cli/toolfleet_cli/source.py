"""The files that -f names: finds them, parses them, and notices edits."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from toolfleet_cli.files import label, read_json, read_text
from toolfleet_cli.manifests import Manifests
from toolfleet_cli.terminal import Failure

SUFFIXES = (".yaml", ".yml", ".json")


class Source:
    def __init__(self, paths: Sequence[str], namespace: str = "default") -> None:
        self._paths, self._namespace = paths, namespace
        self._piped: dict[str, list[Any]] = {}  # a pipe can be read only once
        self._stamp = self._stamps()

    def load(self) -> Manifests:
        manifests = Manifests()
        for path in _files(self._paths):
            try:
                manifests.add(self._read(path), path, self._namespace)
            except RecursionError:
                raise Failure(f"{label(path)} nests too deeply.") from None
        if not manifests.resources:
            raise Failure(f"There is no MCPServer or Agent in {', '.join(map(label, self._paths))}.")
        return manifests

    def edited(self) -> bool:
        """Since this was last asked."""
        earlier, self._stamp = self._stamp, self._stamps()
        return earlier != self._stamp

    def _read(self, path: str) -> list[Any]:
        if path not in self._piped and (path == "-" or Path(path).is_fifo()):
            self._piped[path] = _documents(path)
        return self._piped[path] if path in self._piped else _documents(path)

    def _stamps(self) -> list[object]:
        with contextlib.suppress(OSError):
            files = [file for file in _files(self._paths) if os.path.isfile(file)]
            return [(file, (stat := os.stat(file)).st_mtime_ns, stat.st_size, stat.st_ino) for file in files]
        return []


class _Loader(yaml.SafeLoader):
    """Like Kubernetes, it leaves dates, `12:30` and `=` as text, and refuses a repeated key."""

    yaml_implicit_resolvers = {
        first: [
            (tag, re.compile(f"(?!.*:)(?:{pattern.pattern})", pattern.flags))
            for tag, pattern in resolvers
            if not tag.endswith((":timestamp", ":value"))
        ]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def _files(paths: Sequence[str]) -> list[str]:
    def inside(directory: str) -> list[str]:
        found = Path(directory).iterdir()
        return sorted(str(file) for file in found if file.suffix in SUFFIXES and not file.name.startswith("."))

    return list(dict.fromkeys(file for path in paths for file in (inside(path) if Path(path).is_dir() else [path])))


def _documents(path: str) -> list[Any]:
    if path.endswith(".json"):
        return [read_json(path)]
    try:
        return list(yaml.load_all(read_text(path), _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"(alias|anchor|tag|handle) ['\"].*", r"\1", str(error.problem))  # an unquoted password
        raise Failure(f"{label(path)}, line {line}, is not valid YAML: {problem}.") from None
    except yaml.YAMLError as error:
        raise Failure(f"{label(path)} is not valid YAML: {str(error).splitlines()[0]}.") from None
    except (ValueError, LookupError, AttributeError):
        raise Failure(f"{label(path)} has a value that does not fit its YAML type; put it in quotes.") from None
