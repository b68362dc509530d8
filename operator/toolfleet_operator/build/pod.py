"""The sandboxed pod template around a workload's containers."""

import math

from toolfleet_api import names
from toolfleet_api.config import CONFIG_FILE, TLS_FILE, Json, digest
from toolfleet_api.grants import Resource
from toolfleet_api.names import GROUP
from toolfleet_api.pod import Scheduling
from toolfleet_operator.build import metadata, secret
from toolfleet_operator.build.containers import GROUP_ID
from toolfleet_operator.kinds import MANAGED_BY
from toolfleet_operator.pods import CONTENT, REVISION_LABEL, TEMPLATE
from toolfleet_operator.sandbox import VOLUME_PREFIX
from toolfleet_operator.settings import Settings
from toolfleet_operator.site import LAME_DUCK

_EXCLUSIVE = {f"{GROUP}/exclusive": "true"}
_NODE = "kubernetes.io/hostname"
_API_TOKEN = [
    {"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {
        "downwardAPI": {
            "items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]
        }
    },
]


def scratch(size: object) -> Json:
    return {"emptyDir": {"sizeLimit": str(size)}}


def from_secret(resource: Resource, paths: dict[str, str], **more: object) -> Json:
    items = [{"key": key, "path": path} for key, path in paths.items()]
    return {"secret": {"secretName": names.private(resource), "items": items, "defaultMode": 0o440, **more}}


def grace(longest_call: float) -> int:
    return LAME_DUCK + 5 + max(300, math.ceil(longest_call))


def template(
    resource: Resource,
    settings: Settings,
    spec: Json,
    volumes: dict[str, Json],
    *,
    revision: str,
    content: str,
    exclusive: bool,
) -> Json:
    """`spec` has the containers, and `volumes` those that only this kind of workload has."""
    given, box = resource.spec, resource.spec.sandbox
    files = {secret.config_key(revision): CONFIG_FILE} | ({TLS_FILE: TLS_FILE} if settings.tls else {})
    volumes = volumes | {
        "config": from_secret(resource, files),
        "temp": scratch(box.temp_size),
        "home": scratch(box.temp_size),
        "token": {"projected": {"sources": _API_TOKEN}},
        "state": {"persistentVolumeClaim": {"claimName": names.private(resource)}},
    }
    if ca := given.ca_bundle_ref:
        volumes["ca"] = {"configMap": {"name": ca.name, "items": [{"key": ca.key, "path": "ca.crt"}]}}
    mounted = {m["name"] for c in (*spec.get("initContainers", []), *spec["containers"]) for m in c["volumeMounts"]}
    ours = [{"name": VOLUME_PREFIX + name} | source for name, source in sorted(volumes.items())]
    theirs = [
        v.plain() | ({"emptyDir": scratch(box.temp_size)["emptyDir"] | v.empty_dir} if v.empty_dir is not None else {})
        for v in given.volumes
    ]
    spec = spec | _scheduling(resource, settings, exclusive)
    spec |= {
        "volumes": [volume for volume in (*ours, *theirs) if volume["name"] in mounted],
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "securityContext": {
            "runAsUser": GROUP_ID,
            "runAsGroup": GROUP_ID,
            "fsGroup": GROUP_ID,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
            # The name server and its tunnels listen on ports such as 53 and 443, with no capability.
            "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
        },
    }
    if given.termination_grace_period_seconds is not None:
        spec["terminationGracePeriodSeconds"] = given.termination_grace_period_seconds
    labels = settings.workloads.pod_labels | given.pod_labels | MANAGED_BY | metadata.serving(resource)
    annotations = settings.workloads.pod_annotations | given.pod_annotations
    annotations |= {CONTENT: content, "kubectl.kubernetes.io/default-container": spec["containers"][-1]["name"]}
    head = {
        "labels": labels | {REVISION_LABEL: revision} | (_EXCLUSIVE if exclusive else {}),
        "annotations": annotations,
    }
    annotations[TEMPLATE] = digest([head, spec])
    return {"metadata": head, "spec": spec}


def _scheduling(resource: Resource, settings: Settings, exclusive: bool) -> Json:
    given = resource.spec
    fields = given.model_dump(include=set(Scheduling.model_fields), by_alias=True, exclude_none=True)
    own = {"matchLabels": metadata.identity(resource)}
    spread = {"maxSkew": 1, "topologyKey": _NODE, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": own}
    fields.setdefault("topologySpreadConstraints", [spread])
    pull = [*settings.image_pull_secrets, *(ref.name for ref in given.image_pull_secrets or [])]
    fields["imagePullSecrets"] = [{"name": name} for name in dict.fromkeys(pull)]
    if runtime := given.sandbox.runtime_class_name or settings.sandbox.runtime_class_name:
        fields["runtimeClassName"] = runtime
    if exclusive:
        # ReadWriteOnce lets two pods of one node share a volume, as when a deleted pod's successor starts.
        apart = fields.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
        terms = apart.setdefault("requiredDuringSchedulingIgnoredDuringExecution", [])
        terms.append({"topologyKey": _NODE, "labelSelector": {"matchLabels": own["matchLabels"] | _EXCLUSIVE}})
    return fields
