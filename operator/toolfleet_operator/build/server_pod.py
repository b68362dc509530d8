"""A server's pod: the gateway, the server beside it, and the installer before both."""

from toolfleet_api import names
from toolfleet_api.config import Json
from toolfleet_api.fields import seconds
from toolfleet_api.server import MCPServer, Uvx
from toolfleet_operator.build import containers, metadata, pod, secret
from toolfleet_operator.build.containers import mount
from toolfleet_operator.kinds import POD
from toolfleet_operator.pods import TEMPLATE
from toolfleet_operator.references import keeps_tokens
from toolfleet_operator.revisions import Revision
from toolfleet_operator.settings import Settings
from toolfleet_operator.site import EXTRA_CA

RUN = "/toolfleet/run"
PACKAGES = "/toolfleet/packages"
LOCK_FILE = f"{PACKAGES}/lock"
GATEWAY_USER = 65531
_BUSYBOX = f"{RUN}/busybox"
# An HTTP server that ignores SIGTERM, as a container's first process does by default, uses up all of its grace period.
_HTTP_GRACE = 45


def template(server: MCPServer, revision: Revision, settings: Settings, content: str, exclusive: bool) -> Json:
    spec = server.spec
    longest = max(seconds(timeout) for timeout in (spec.timeout, *(tool.timeout for tool in spec.tools)) if timeout)
    parts: Json = {
        "containers": [
            _gateway(server, settings),
            *([] if spec.url else [_server(server, revision, settings)]),
        ],
        "terminationGracePeriodSeconds": _HTTP_GRACE if spec.port else pod.grace(longest),
    }
    if spec.uvx or spec.npx:
        parts["initContainers"] = [_installer(server, settings)]
    volumes = {
        "run": pod.scratch("64Mi"),
        "packages": pod.scratch("4Gi"),
        "install": pod.scratch("4Gi"),
        "lock": pod.from_secret(server, {secret.lock_key(revision.id): "lock.gz"}, optional=True),
    }
    return pod.template(server, settings, parts, volumes, revision=revision.id, content=content, exclusive=exclusive)


def candidate(server: MCPServer, template: Json) -> Json:
    """A pod outside the Service, which only shows a revision's tools."""
    head, name = template["metadata"], f"{names.child(server)}-next-{template['metadata']['annotations'][TEMPLATE][:6]}"
    obj = metadata.child(POD, server, name, head["labels"] | {names.SERVING_LABEL: "false"})
    obj["metadata"]["annotations"] = head["annotations"]
    return obj | {"spec": template["spec"] | {"terminationGracePeriodSeconds": 2}}


def _gateway(server: MCPServer, settings: Settings) -> Json:
    spec = server.spec
    gateway: Json = containers.host_part(server, "toolfleet_gateway", settings, keeps_tokens(server))
    gateway |= containers.image(None, server, settings) | {
        "name": "gateway",
        "resources": settings.workloads.gateway_resources,
        "securityContext": containers.hardened(GATEWAY_USER),
    }
    if spec.uvx or spec.npx:
        gateway["volumeMounts"].append(mount("packages", PACKAGES, readOnly=True))
    if not spec.url:
        # The kubelet starts the next container only after this hook, which is a second quicker than an init container.
        script = f"[ -e {_BUSYBOX} ] || {{ cp {containers.LAUNCHER_DIR}/* {RUN}; }}"
        if spec.port and spec.sandbox.egress:  # such a server starts by itself, and may look a name up at once
            script += f"; {containers.until_listening()}"
        gateway["lifecycle"]["postStart"] = {"exec": {"command": ["sh", "-c", script]}}
        gateway["volumeMounts"].append(mount("run", RUN))
    return gateway


def _server(server: MCPServer, revision: Revision, settings: Settings) -> Json:
    spec, image = server.spec, revision.image
    container: Json = containers.user_part(server, settings.workloads.server_resources) | {"name": "server"}
    container |= containers.image(image.pinned or spec.image, server, settings)
    container["volumeMounts"].append(mount("run", RUN))
    command, args = spec.command, spec.args
    if spec.uvx or spec.npx:
        command = [f"{PACKAGES}/tree/run"]
        container["volumeMounts"].append(mount("packages", f"{PACKAGES}/tree", subPath="tree"))
        container["workingDir"] = containers.HOME
    if spec.port:
        hung = {"httpGet": {"path": "/serverz", "port": names.METRICS_PORT}, "timeoutSeconds": 5}
        container["livenessProbe"] = hung | {
            "periodSeconds": 5,
            "failureThreshold": 6,
            "terminationGracePeriodSeconds": 2,
        }
    else:
        if not command:  # the kubelet expands $(NAME) in a command, but not in an image's own
            command = [word.replace("$", "$$") for word in (*image.entrypoint, *(() if args else image.cmd))]
        command = [_BUSYBOX, "sh", f"{RUN}/launcher.sh", *command]
    # Both containers are told to stop at once, but the gateway's calls need the server until they end.
    wait = f"while {containers.listens(_BUSYBOX)}; do {_BUSYBOX} sleep 0.3; done"
    container |= {"args": args, "lifecycle": {"preStop": {"exec": {"command": [_BUSYBOX, "sh", "-c", wait]}}}}
    return container | {
        name: value for name, value in (("command", command), ("workingDir", spec.working_dir)) if value
    }


def _installer(server: MCPServer, settings: Settings) -> Json:
    spec = server.spec
    source = spec.uvx or spec.npx
    assert source
    packages = [source.package, *(source.with_ if isinstance(source, Uvx) else [])]
    ticket = {"secretKeyRef": {"name": names.private(server), "key": secret.INSTALL_KEY}}
    # Install scripts can reach more than the server can, so they see none of its variables but these.
    options = [var.plain() for var in spec.env if var.name.upper().startswith(("UV_", "NPM_CONFIG_"))]
    ours: list[Json] = [{"name": "HOME", "value": "/tmp"}, {"name": "TOOLFLEET_INSTALL", "valueFrom": ticket}]
    ours += [{"name": "TOOLFLEET_EXTRA_CA", "value": EXTRA_CA}] if spec.ca_bundle_ref else []
    return containers.image(None, server, settings) | {
        "name": "install",
        "command": ["/opt/toolfleet/bin/python", "-m", "toolfleet_egress.install", PACKAGES, "/toolfleet/lock/lock.gz"],
        "args": ["uvx" if spec.uvx else "npx", source.executable or "", *packages],
        "env": containers.environment(options, ours),
        "volumeMounts": [
            *(mount("packages", PACKAGES), mount("install", "/tmp"), mount("lock", "/toolfleet/lock", readOnly=True)),
            *containers.ca_mounts(server),
        ],
        "resources": settings.workloads.installer_resources,
        "securityContext": containers.hardened(spec.sandbox.run_as_user),
    }
