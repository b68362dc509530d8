"""A pod as a reconcile sees it, and what is wrong with it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from toolfleet_api.config import TLS_FILE, Failure, Json, Problem, State
from toolfleet_api.names import GROUP, SERVING_LABEL

REVISION_LABEL = f"{GROUP}/revision"
TEMPLATE = f"{GROUP}/template"
CONTENT = f"{GROUP}/inputs"
_SCHEDULING_TIME = 20  # seconds that a volume may take to bind, or a predecessor to go
_SANDBOX_TIME = 120
_ANSWER_TIME = 10  # seconds for a ready pod to answer, which it could not while it installed or started
_LINGER = 4
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_START_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


@dataclass(frozen=True)
class Pod:
    obj: Json
    state: State | None = None  # None until the pod has answered
    changed_at: float = 0  # when its catalog was first seen as it is now
    fault: str | None = None  # why it has not answered for a while

    @property
    def name(self) -> str:
        return str(self.obj["metadata"]["name"])

    @property
    def address(self) -> str | None:
        return None if self.ended else self.obj.get("status", {}).get("podIP")

    @property
    def ended(self) -> bool:
        return self.obj.get("status", {}).get("phase") in ("Failed", "Succeeded")

    @property
    def leaving(self) -> bool:
        return "deletionTimestamp" in self.obj["metadata"]

    @property
    def lingering(self) -> bool:
        """Told to stop so lately that Services and kept connections may still lead to it."""
        head = self.obj["metadata"]
        if not self.leaving:
            return False
        told = _since(head["deletionTimestamp"]) + head["deletionGracePeriodSeconds"]  # the stamp is the deadline
        return bool(told < _LINGER and not self.ended)

    @property
    def revision(self) -> str:
        return str(self.obj["metadata"]["labels"].get(REVISION_LABEL, ""))

    @property
    def template(self) -> str:
        return str(self.obj["metadata"]["annotations"].get(TEMPLATE, ""))

    @property
    def serving(self) -> bool:
        return self.obj["metadata"]["labels"].get(SERVING_LABEL) == "true" and not self.leaving and not self.ended

    @property
    def gets_calls(self) -> bool:
        return self.serving or self.lingering

    @property
    def candidate(self) -> bool:
        return bool(self.obj["metadata"]["labels"].get(SERVING_LABEL) == "false")

    @property
    def inputs(self) -> str:
        return str(self.obj["metadata"]["annotations"].get(CONTENT, ""))

    @property
    def ready(self) -> bool:
        healthy = self.state is None or self.state.report.ready
        return self.serving and healthy and self.condition("Ready").get("status") == "True"

    @property
    def has_http_server(self) -> bool:
        return any(c["name"] == "server" and "livenessProbe" in c for c in self.obj["spec"]["containers"])

    @property
    def speaks_tls(self) -> bool:
        items = (item for volume in self.obj["spec"]["volumes"] for item in volume.get("secret", {}).get("items", []))
        return {"key": TLS_FILE, "path": TLS_FILE} in items

    def condition(self, name: str) -> Json:
        return next((c for c in self.obj.get("status", {}).get("conditions", []) if c["type"] == name), {})

    def containers(self) -> list[Json]:
        status = self.obj.get("status", {})
        return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]

    def logs(self, container: str) -> str:
        return f"See `kubectl logs -n {self.obj['metadata']['namespace']} {self.name} -c {container}`."


def _since(stamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()


def diagnose(pod: Pod) -> Problem | None:
    """Why the pod does not work, if it is more than being new."""
    for container in pod.containers():
        if problem := _of_container(pod, container):
            return problem
    age = _since(pod.obj["metadata"]["creationTimestamp"])
    scheduled, ready = pod.condition("PodScheduled"), pod.condition("Ready")
    if scheduled.get("reason") == "Unschedulable" and age > _SCHEDULING_TIME:
        return Problem(reason="Unschedulable", message=f"Pod {pod.name} fits no node: {scheduled.get('message')}")
    if pod.condition("PodReadyToStartContainers").get("status") == "False" and age > _SANDBOX_TIME:
        message = f"The node cannot set up the volumes or the sandbox; see `kubectl describe pod {pod.name}`."
        return Problem(reason="PodStuck", message=message)
    if pod.state and not pod.state.report.ready and (problem := pod.state.report.problem):
        hint = " Check spec.port." if problem.reason == "Unreachable" and pod.has_http_server else ""
        names = [container["name"] for container in pod.obj["spec"]["containers"]]
        return Problem(reason=problem.reason, message=f"{problem.message}{hint} {pod.logs(names[-1])}")
    if pod.fault and ready.get("status") == "True" and _since(ready["lastTransitionTime"]) > _ANSWER_TIME:
        return Problem(reason="PodUnreachable", message=f"The operator cannot reach pod {pod.name}: {pod.fault}")
    return None


def _of_container(pod: Pod, container: Json) -> Problem | None:
    name, waiting = container["name"], container["state"].get("waiting", {})
    if waiting.get("reason") in _PULL_FAILURES:
        message = f"Cannot pull image {container['image']}; check its name and imagePullSecrets."
        return Problem(reason="ImagePullFailed", message=f"{message} `kubectl describe pod {pod.name}` has details.")
    if waiting.get("reason") in _START_FAILURES:
        return Problem(reason="CannotStart", message=f"Container {name} cannot start: {waiting.get('message')}")
    last = container.get("lastState", {}).get("terminated")
    end = container["state"].get("terminated") or (None if container["ready"] else last)
    if end is None or (name == "install" and end["exitCode"] == 0):
        return None
    if end.get("reason") == "OOMKilled":
        message = f"Container {name} ran out of memory and was killed; raise spec.resources.limits.memory."
        return Problem(reason="OutOfMemory", message=message)
    if name == "server" and end["exitCode"] == 0 and pod.has_http_server:
        message = "The server exited with code 0, as one on stdio does without input; check spec.transport."
        return Problem(reason="WrongTransport", message=f"{message} {pod.logs(name)}")
    reason = {"install": "InstallFailed", "server": "ServerCrashed"}.get(name, "Crashed")
    return Problem(reason=reason, message=f"Container {name} exited with code {end['exitCode']}. {pod.logs(name)}")


def last_failure(pods: list[Pod]) -> str | None:
    failures = [pod.state.report.failure for pod in pods if pod.state and pod.state.report.failure]
    for container in (container for pod in pods for container in pod.containers() if container["name"] == "server"):
        if (end := container.get("lastState", {}).get("terminated")) and end.get("finishedAt"):
            at = datetime.fromisoformat(end["finishedAt"]).timestamp() + 2  # wins over the gateway's view of that end
            failures.append(Failure(at=at, exit_code=end["exitCode"], out_of_memory=end.get("reason") == "OOMKilled"))
    if not failures:
        return None
    latest = max(failures, key=lambda failure: failure.at)
    how = "ran out of memory and was killed" if latest.out_of_memory else f"exited with code {latest.exit_code}"
    return f"The server {how} at {datetime.fromtimestamp(latest.at, UTC):%Y-%m-%dT%H:%MZ}."
