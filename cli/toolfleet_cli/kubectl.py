"""The Kubernetes API by way of kubectl, which knows every way to sign in, and starts sooner than the Python client."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator

import msgspec

from toolfleet_api.config import Json
from toolfleet_api.names import GROUP
from toolfleet_cli.terminal import Failure
from toolfleet_cli.tether import Child, Tether

RESOURCES = {"server": f"mcpservers.{GROUP}", "agent": f"agents.{GROUP}"}
_FORBIDDEN = re.compile(r'cannot (\w+) resource "([^"]+)"')


class Kubectl:
    def __init__(self, namespace: str | None, context: str | None, kubeconfig: str | None) -> None:
        flags = {"namespace": namespace, "context": context, "kubeconfig": kubeconfig}
        self.flags = [f"--{flag}={value}" for flag, value in flags.items() if value]
        self._command, self._namespace = ["kubectl", *self.flags], namespace
        self._tether = Tether()

    def run(self, *arguments: str, body: Json | None = None) -> bytes:
        given = msgspec.json.encode(body) if body else b""
        try:
            done = subprocess.run([*self._command, *arguments], input=given, capture_output=True)
        except FileNotFoundError:
            raise Failure("kubectl is not on PATH. Install it, or run manifests locally with -f FILE.") from None
        if done.returncode:
            raise Failure(_explain(done.stderr))
        return done.stdout

    def namespace(self) -> str:
        query = ("config", "view", "--minify", "--output=jsonpath={..namespace}")
        return self._namespace or self.run(*query).decode() or "default"

    def get(self, *arguments: str) -> list[Json]:
        """The objects that exist."""
        if not (found := self.run("get", "--output=json", "--ignore-not-found", *arguments)):
            return []
        answer: Json = msgspec.json.decode(found)
        return list(answer.get("items", [answer]))

    def create(self, path: str, body: Json) -> Json:
        return msgspec.json.decode(self.run("create", f"--raw={path}", "--filename=-", body=body), type=Json)

    def patch(self, kind: str, name: str, change: Json) -> None:
        patch = f"--patch={msgspec.json.encode(change).decode()}"
        self.run("patch", kind, name, "--type=merge", "--field-manager=toolfleet-cli", patch)

    def watch(self, *arguments: str) -> Iterator[None]:
        """Yields after changes, until the watch ends."""
        command = [*self._command, "get", "--watch", "--output=name", *arguments]
        return self._output(self._tether.start(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))

    def forward(self, pod: str, port: int) -> tuple[Child, int]:
        """A loopback port that leads to the pod's."""
        command = [*self._command, "port-forward", "--address=127.0.0.1", f"pod/{pod}", f":{port}"]
        with tempfile.TemporaryFile() as errors:
            child = self._tether.start(command, stdout=subprocess.PIPE, stderr=errors)
            assert child.stdout
            if not (found := re.search(rb"127\.0\.0\.1:(\d+)", child.stdout.readline())):
                self.stop(child)
                errors.seek(0)
                raise Failure(_explain(errors.read()))
        threading.Thread(target=lambda: list(self._output(child)), daemon=True).start()  # or it would block on the pipe
        return child, int(found[1])

    def _output(self, child: Child) -> Iterator[None]:
        """Yields whenever the child has printed something, until it ends."""
        assert child.stdout
        with child.stdout:
            while os.read(child.stdout.fileno(), 1 << 16):
                yield
        self.stop(child)

    def stop(self, child: Child) -> None:
        self._tether.stop([child], descendants=False)

    def close(self) -> None:
        self._tether.close(descendants=False)


def _explain(stderr: bytes) -> str:
    lines = [
        line for line in stderr.decode(errors="replace").splitlines() if not re.match(r"[EWI]\d{4} |Warning:", line)
    ]
    text = re.sub(r"^(error|Error from server \(\w+\)|Error in configuration): ", "", "\n".join(lines).strip())
    text = text or "kubectl failed."
    if denied := _FORBIDDEN.search(text):
        return f"You need the Kubernetes right to {denied[1]} {denied[2]}. {text}"
    if "doesn't have a resource type" in text:
        return "toolfleet is not installed in this cluster. Install its chart, or run manifests locally with -f FILE."
    if "connection to the server" in text or "Unable to connect" in text:
        return f"{text}\nChoose a cluster with --context, or run manifests locally with -f FILE."
    return text
