"""Tells whether a live object is still what the operator applied, and takes back fields that others have set."""

import copy
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from toolfleet_api.config import Json
from toolfleet_operator.kube import MANAGER

_BODY = ("f:spec", "f:data", "f:binaryData", "f:endpoints", "f:ports")
_AUTOSCALERS = ("kube-controller-manager", "keda")
_QUANTITIES = ("limits", "requests", "sizeLimit")


def covers(live: Any, desired: Any, quantity: bool = False) -> bool:
    """Whether `live` is `desired` plus what the API server fills in. It drops empty values, and respells quantities."""
    if live is None:
        return not desired
    if isinstance(desired, dict):
        return isinstance(live, dict) and all(
            covers(live.get(key), value, quantity or key in _QUANTITIES) for key, value in desired.items()
        )
    if isinstance(desired, list):
        return len(live) == len(desired) and all(map(covers, live, desired))
    return bool(live == desired or (quantity and parse_quantity(live) == parse_quantity(str(desired))))


def _scales(entry: Json) -> bool:
    return entry.get("subresource") == "scale" and entry.get("manager") in _AUTOSCALERS


def _foreign(entry: Json) -> Json:
    """The fields of this manager that are ours to decide. `kubectl rollout restart` may keep its annotation."""
    if entry.get("manager") == MANAGER or entry.get("subresource") == "status" or _scales(entry):
        return {}
    fields = {key: value for key, value in entry.get("fieldsV1", {}).items() if key in _BODY}
    restarted: Json = {
        "f:spec": {"f:template": {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/restartedAt": {}}}}}
    }
    return {} if fields == restarted else fields


def meddling(obj: Json) -> Json:
    entries = obj["metadata"].get("managedFields", [])
    return {"edited": any(map(_foreign, entries)), "autoscaled": any(map(_scales, entries))}


def reclaimed(obj: Json) -> list[Json]:
    """`managedFields` with the others' fields made ours. Apply removes only what we own, such as an added container."""
    ours = {"manager": MANAGER, "operation": "Apply", "apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1"}
    fields: Json = {}
    rest = []
    for entry in copy.deepcopy(obj["metadata"]["managedFields"]):
        mine = entry["manager"] == MANAGER and entry["operation"] == "Apply"
        for key in list(entry["fieldsV1"] if mine else _foreign(entry)):
            _merge(fields, {key: entry["fieldsV1"].pop(key)})
        rest += [entry] if entry["fieldsV1"] else []
    return [ours | {"fieldsV1": fields}, *rest]


def _merge(into: Json, fields: Json) -> None:
    for key, value in fields.items():
        _merge(into.setdefault(key, {}), value)
