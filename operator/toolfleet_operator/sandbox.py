"""What no spec may do unless the chart allows it."""

from collections.abc import Iterator

from toolfleet_api.config import Problem, matches
from toolfleet_api.grants import Resource
from toolfleet_api.names import CA_CONFIG_MAP, GROUP, RESERVED_PREFIX
from toolfleet_operator import references
from toolfleet_operator.kinds import CONFIG_MAP
from toolfleet_operator.settings import SandboxSettings

VOLUME_PREFIX = "toolfleet-"


def check(resource: Resource, chart: SandboxSettings) -> Problem | None:
    return next((Problem(reason="NotAllowed", message=message) for message in violations(resource, chart)), None)


def violations(resource: Resource, chart: SandboxSettings) -> Iterator[str]:
    spec, box = resource.spec, resource.spec.sandbox
    if box.run_as_user == 0 and not chart.allow_root:
        yield "sandbox.runAsUser: 0 needs the chart's sandbox.allowRoot."
    if box.writable_root and not chart.allow_writable_root:
        yield "sandbox.writableRoot needs the chart's sandbox.allowWritableRoot."
    classes = (None, chart.runtime_class_name, *chart.allow_runtime_classes)
    if chart.runtime_class_name and box.runtime_class_name not in classes:
        yield f"sandbox.runtimeClassName {box.runtime_class_name!r} is not in the chart's sandbox.allowRuntimeClasses."
    for key in (*spec.pod_labels, *spec.pod_annotations):
        if key.startswith(GROUP) or not matches(key, chart.allow_pod_metadata):
            yield f"The pod label or annotation {key!r} is not admitted by the chart's sandbox.allowPodMetadata."
    for volume in spec.volumes:
        if volume.host_path is not None and not chart.allow_host_path:
            yield f"The hostPath volume {volume.name!r} needs the chart's sandbox.allowHostPath."
        if volume.name.startswith(VOLUME_PREFIX):
            yield f"The volume name {volume.name!r} is reserved; drop its prefix."
    for mount in spec.volume_mounts:
        if mount.name not in [volume.name for volume in spec.volumes]:
            yield f"volumeMounts names {mount.name!r}, which is not in volumes."
    for use in references.uses(resource):
        if use.name.startswith(RESERVED_PREFIX) and use[:2] != (CONFIG_MAP, CA_CONFIG_MAP):
            yield f"{use.kind.name} {use.name} is toolfleet's own; no spec may use it."
    if (spec.service_account_name or "").startswith(RESERVED_PREFIX):
        yield f"ServiceAccount {spec.service_account_name} is toolfleet's own; no spec may use it."
