"""What a pod's spec means on this machine: a command, its environment, and files in place of volumes."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from toolfleet_api import resolver
from toolfleet_api.config import Stdio, matches
from toolfleet_api.grants import Resource
from toolfleet_api.pod import EnvVar, KeyRef, Volume
from toolfleet_api.server import MCPServer
from toolfleet_cli.manifests import Manifests, key_of

# What a program needs to run and to install packages. The user's other variables, API keys among them, stay here.
INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_*", "XDG_*", "LD_LIBRARY_PATH"),
    *("*_PROXY", "*_proxy", "SSL_CERT_*", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PYTHON*", "VIRTUAL_ENV"),
)
FOR_INSTALLERS = {"uvx": ("UV_*",), "npx": ("npm_config_*", "NPM_CONFIG_*")}
FOR_TOOLFLEET = ("OTEL_*", "TOOLFLEET_*", "HF_HOME", "HF_ENDPOINT", "HF_HUB_*")


class CannotRun(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        self.cause, self.fix = cause, fix


@dataclass(frozen=True)
class Launch:
    """A change to any of this takes new processes."""

    env: dict[str, str]  # of the gateway or agent
    cwd: str
    server: Stdio | None  # the server's own process
    files: dict[Path, bytes | None]  # None makes a directory
    ca_file: str | None
    secrets: frozenset[str]  # what it was given from Secrets


class Launcher:
    def __init__(self, resource: Resource, manifests: Manifests, scratch: Path, state: Path) -> None:
        self._resource, self._manifests, self._scratch, self._state = resource, manifests, scratch, state
        self._home = manifests.homes[key_of(resource)]
        self._files: dict[Path, bytes | None] = {}
        self._mounts: dict[str, str] = {}
        self._secrets: set[str] = set()

    def plan(self) -> Launch:
        resource, spec, ca_file = self._resource, self._resource.spec, None
        volumes = {volume.name: volume for volume in spec.volumes}
        for mount in spec.volume_mounts:
            if mount.name not in volumes:
                raise CannotRun(f"volumeMounts names {mount.name}, which is not in volumes.", "Add that volume.")
            self._mounts[mount.mount_path.rstrip("/")] = str(self._volume(volumes[mount.name]) / (mount.sub_path or ""))
        if spec.ca_bundle_ref:
            ca_file = self._scratch / "ca.pem"
            self._files[ca_file] = self._value("ConfigMap", spec.ca_bundle_ref).encode()
        own = _inherited(*FOR_TOOLFLEET)
        own |= {name: self._value("Secret", ref) for name, ref in resolver.secret_variables(resource).items()}
        server = None
        if not isinstance(resource, MCPServer):
            own |= self._declared()
            if any(entry.python for entry in resource.spec.tools):  # such modules are found beside the manifest
                own["PYTHONPATH"] = os.pathsep.join(filter(None, [own.get("PYTHONPATH"), str(self._home)]))
        elif not resource.spec.url:
            server = self._server(resource)
        ca_path = str(ca_file) if ca_file else None
        return Launch(own, str(self._home), server, self._files, ca_path, frozenset(self._secrets))

    def _server(self, server: MCPServer) -> Stdio:
        spec, declared = server.spec, self._declared()
        env, command = _inherited(), [self._expand(word, declared) for word in spec.command or []]
        if spec.uvx:
            from uv import find_uv_bin

            env |= {"UV_SYSTEM_CERTS": "1"} | _inherited(*FOR_INSTALLERS["uvx"])
            program = [f"--from={spec.uvx.package}", spec.uvx.executable] if spec.uvx.executable else [spec.uvx.package]
            command = [find_uv_bin(), "tool", "run", *(f"--with={extra}" for extra in spec.uvx.with_), *program]
        elif spec.npx:
            env |= _inherited(*FOR_INSTALLERS["npx"])
            program = (
                [f"--package={spec.npx.package}", spec.npx.executable] if spec.npx.executable else [spec.npx.package]
            )
            command = ["npx", "--yes", *program]
        elif not command:
            raise CannotRun("Local mode runs no image.", "Set spec.command to what starts the server on this machine.")
        env |= declared
        cwd = self._home / self._mounted(spec.working_dir or "")
        if not (cwd.is_dir() or cwd in self._files):
            raise CannotRun(f"workingDir {spec.working_dir} is not on this machine.", "Create it, or name another.")
        if os.sep not in command[0] and not shutil.which(command[0], path=env.get("PATH")):
            written = (spec.command or command)[0]  # with no Secret's value filled in
            raise CannotRun(f"{written} is not on PATH.", "Install it, or correct its name.")
        return Stdio(command=(*command, *(self._expand(word, declared) for word in spec.args)), env=env, cwd=str(cwd))

    def _declared(self) -> dict[str, str]:
        env: dict[str, str] = {}
        for source in self._resource.spec.env_from:
            kind, ref = ("Secret", source.secret_ref) if source.secret_ref else ("ConfigMap", source.config_map_ref)
            assert ref
            data = self._data(kind, ref.name, ref.optional)
            env |= {(source.prefix or "") + key: self._use(kind, value) for key, value in data.items()}
        for variable in self._resource.spec.env:
            if (value := self._variable(variable, env)) is not None:
                env[variable.name] = value
        return env

    def _variable(self, variable: EnvVar, earlier: dict[str, str]) -> str | None:
        if not (source := variable.value_from):
            return self._expand(variable.value or "", earlier)
        if not (ref := source.secret_key_ref or source.config_map_key_ref):
            known = {"metadata.name": self._resource.ref.name, "metadata.namespace": self._resource.ref.namespace}
            return known.get((source.field_ref or {}).get("fieldPath", ""))
        try:
            return self._value("Secret" if source.secret_key_ref else "ConfigMap", ref, variable.name)
        except CannotRun:
            if ref.optional:
                return None
            raise

    def _value(self, kind: str, ref: KeyRef, variable: str | None = None) -> str:
        """From the manifests, or else from the environment."""
        if (value := self._data(kind, ref.name, optional=True).get(ref.key)) is not None:
            return self._use(kind, value)
        candidates = [re.sub(r"\W", "_", f"{ref.name}_{ref.key}").upper()]
        candidates += [variable] if variable else [ref.key] if ref.key.isupper() else []
        for name in candidates:
            if name in os.environ:
                return self._use(kind, os.environ[name])
        wanted = " or ".join(f"${name}" for name in candidates)
        raise CannotRun(
            f"Key {ref.key} of {kind} {ref.name} is missing.", f"Add its manifest with -f, or set {wanted}."
        )

    def _use(self, kind: str, value: str | bytes) -> str:
        text = os.fsdecode(value)
        if kind == "Secret":
            self._secrets.add(text)
        return text

    def _data(self, kind: str, name: str, optional: bool | None) -> dict[str, bytes]:
        data = self._manifests.data.get((kind, self._resource.ref._replace(name=name)))
        if data is None and not optional:
            raise CannotRun(f"{kind} {name} is missing.", "Add its manifest with -f.")
        return data or {}

    def _volume(self, volume: Volume) -> Path:
        if volume.host_path is not None:
            return Path(str(volume.host_path.get("path")))
        directory = (self._scratch if volume.persistent_volume_claim is None else self._state) / "volumes" / volume.name
        self._files[directory] = None
        if source := volume.secret or volume.config_map:
            kind, name = ("Secret", source.get("secretName")) if volume.secret else ("ConfigMap", source.get("name"))
            data = self._data(kind, str(name), source.get("optional"))
            paths = {item.get("path"): item.get("key") for item in source.get("items", [])} or {k: k for k in data}
            for path, key in paths.items():
                if key not in data or not Path(os.path.normpath(directory / str(path))).is_relative_to(directory):
                    cause = f"Volume {volume.name} cannot put key {key} of {kind} {name} at {path}."
                    raise CannotRun(cause, "Name a key that exists, and a path inside the volume.")
                self._files[directory / path] = os.fsencode(self._use(kind, data[key]))
        elif volume.projected or volume.downward_api or volume.csi:
            raise CannotRun(f"Volume {volume.name} needs a cluster.", "Use a secret, configMap or hostPath volume.")
        return directory

    def _expand(self, word: str, env: dict[str, str]) -> str:
        """`$(NAME)` and `$$` mean what they do in a pod."""
        return re.sub(
            r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[1] is None else env.get(m[1], m[0]), self._mounted(word)
        )

    def _mounted(self, word: str) -> str:
        """A path in a volume, alone or as `--flag=PATH`, becomes the path of the volume's stand-in."""
        path = re.sub(r"^-[-\w]+=", "", word)
        for mount in sorted(self._mounts, key=len, reverse=True):
            if f"{path}/".startswith(f"{mount}/"):
                return f"{word.removesuffix(path)}{self._mounts[mount]}{path[len(mount) :]}"
        return word


def _inherited(*more: str) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if matches(name, INHERITED + more)}
    # As in toolfleet's image, `python` then has the MCP SDK, unless the user has chosen an environment.
    if sys.prefix != sys.base_prefix and not os.environ.keys() & {"VIRTUAL_ENV", "CONDA_PREFIX"}:
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", os.defpath)])
    return env
