"""What the containers of server and agent pods have in common."""

from kubernetes.utils.quantity import parse_quantity

from toolfleet_api import names, resolver
from toolfleet_api.config import Json
from toolfleet_api.grants import Resource
from toolfleet_api.pod import Resources
from toolfleet_operator.sandbox import VOLUME_PREFIX
from toolfleet_operator.settings import Settings
from toolfleet_operator.site import EXTRA_CA, STATE_DIR

CONFIG_DIR = "/toolfleet/config"
LAUNCHER_DIR = "/opt/toolfleet/launcher"
HOME = "/home/toolfleet"
GROUP_ID = 65532
TOKEN_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"


def mount(volume: str, path: str, **more: object) -> Json:
    return {"name": VOLUME_PREFIX + volume, "mountPath": path, **more}


def hardened(user: int, writable_root: bool = False) -> Json:
    return {
        "runAsUser": user,
        "runAsNonRoot": user != 0,
        "readOnlyRootFilesystem": not writable_root,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }


def resources(given: Resources, defaults: Json) -> Json:
    """A default gives way where it would put a request above its limit."""
    requests, limits = defaults.get("requests", {}) | given.requests, defaults.get("limits", {}) | given.limits
    for name in requests.keys() & limits.keys():
        if parse_quantity(str(requests[name])) > parse_quantity(str(limits[name])):
            if name not in given.limits:
                limits[name] = requests[name]
            elif name not in given.requests:
                requests[name] = limits[name]
    return {
        side: {k: str(v) for k, v in values.items()} for side, values in (("requests", requests), ("limits", limits))
    }


def environment(*groups: list[Json]) -> list[Json]:
    """Of two variables with one name the later wins, as in a pod; server-side apply would refuse both."""
    return list({variable["name"]: variable for group in groups for variable in group}.values())


def user_part(resource: Resource, defaults: Json) -> Json:
    """The fields of the container in which the user's code runs."""
    spec = resource.spec
    mounts = [mount("temp", "/tmp"), mount("home", HOME)]
    mounts += [mount("token", TOKEN_DIR, readOnly=True)] if spec.automount_service_account_token else []
    by_path = {entry["mountPath"].rstrip("/"): entry for entry in (*mounts, *(m.plain() for m in spec.volume_mounts))}
    return {
        "env": environment([{"name": "HOME", "value": HOME}], [variable.plain() for variable in spec.env]),
        "envFrom": [source.plain() for source in spec.env_from],
        "volumeMounts": list(by_path.values()),
        "resources": resources(spec.resources, defaults),
        "securityContext": hardened(spec.sandbox.run_as_user, spec.sandbox.writable_root),
    }


def image(name: str | None, resource: Resource, settings: Settings) -> Json:
    if name is None:
        return {"image": settings.image, "imagePullPolicy": settings.image_pull_policy}
    policy = resource.spec.image_pull_policy
    return {"image": name} | ({"imagePullPolicy": policy} if policy else {})


def listens(busybox: str) -> str:
    """A command that succeeds while the gateway or agent is up."""
    return f"{busybox} wget -qO /dev/null http://127.0.0.1:{names.METRICS_PORT}/healthz 2>/dev/null"


def until_listening() -> str:
    return f"for _ in $(seq 300); do {listens(f'{LAUNCHER_DIR}/busybox')} && break; sleep 0.1; done"


def ca_mounts(resource: Resource) -> list[Json]:
    return [mount("ca", EXTRA_CA.rpartition("/")[0], readOnly=True)] if resource.spec.ca_bundle_ref else []


def host_part(resource: Resource, package: str, settings: Settings, stateful: bool) -> Json:
    """The fields of the container in which the gateway or the agent runs."""

    def probe(path: str, period: int) -> Json:
        return {"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": period, "timeoutSeconds": 5}

    secrets = [
        {"name": variable, "valueFrom": {"secretKeyRef": ref.plain()}}
        for variable, ref in sorted(resolver.secret_variables(resource).items())
    ]
    address = {"name": "TOOLFLEET_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    collector = settings.tracing_endpoint
    tracing = [{"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": collector}] if collector else []
    mounts = [mount("config", CONFIG_DIR, readOnly=True), *ca_mounts(resource)]
    return {
        "command": ["/opt/toolfleet/bin/python", "-m", package, CONFIG_DIR],
        "env": environment(tracing, settings.workloads.env, [address, *secrets]),
        "ports": [
            {"name": "calls", "containerPort": names.PORT},
            {"name": "metrics", "containerPort": names.METRICS_PORT},
        ],
        # A container's first process loses a SIGTERM that comes before it has a handler.
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", until_listening()]}}},
        "readinessProbe": probe("/readyz", 1),
        "livenessProbe": probe("/healthz", 10) | {"failureThreshold": 6},
        "volumeMounts": mounts + ([mount("state", STATE_DIR)] if stateful else []),
    }
