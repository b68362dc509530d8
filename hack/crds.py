"""Turns the resource models into CustomResourceDefinitions."""

from typing import Any

from toolfleet_api.agent import Agent
from toolfleet_api.names import GROUP
from toolfleet_api.server import MCPServer
from toolfleet_api.workload import API_VERSION, NAME_PATTERN, Workload

Json = dict[str, Any]
KINDS: tuple[type[Workload], ...] = (MCPServer, Agent)


def structural(schema: Json, definitions: Json) -> Json:
    """Pydantic's JSON Schema in the subset that Kubernetes takes."""
    schema = dict(schema)
    if "anyOf" in schema:
        (only,) = (option for option in schema.pop("anyOf") if option.get("type") != "null")
        schema = only | schema
    if "$ref" in schema:
        schema = definitions[schema.pop("$ref").rpartition("/")[2]] | schema
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    schema.pop("title", None)
    if not isinstance(schema.get("default"), str | int):
        schema.pop("default", None)
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    if "properties" in schema:
        schema["properties"] = {name: structural(field, definitions) for name, field in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = structural(schema["items"], definitions)
    match schema.pop("additionalProperties", False):
        case True:
            schema["x-kubernetes-preserve-unknown-fields"] = True
        case dict(values):
            schema["additionalProperties"] = structural(values, definitions)
    return schema


def schema_of(kind: type[Workload]) -> Json:
    whole, status = kind.model_json_schema(), kind.status_model.model_json_schema()
    observed = structural({k: v for k, v in status.items() if k != "$defs"}, status["$defs"])
    return {
        "type": "object",
        "description": whole["description"],
        "required": ["spec"],
        "properties": {
            "metadata": {"type": "object", "properties": {"name": {"type": "string", "pattern": NAME_PATTERN}}},
            "spec": structural(whole["properties"]["spec"], whole["$defs"]),
            "status": observed | {"description": "What the operator has seen.", "default": {"observedGeneration": -1}},
        },
    }


def definition(kind: type[Workload]) -> Json:
    ready = '.status.conditions[?(@.type=="Ready")]'
    columns = [
        ("Ready", "string", f"{ready}.status", 0),
        ("Status", "string", f"{ready}.reason", 0),
        ("Stalled", "string", '.status.conditions[?(@.type=="Stalled")].status', 0),
        ("Replicas", "integer", ".status.readyReplicas", 0),
        ("Tools", "integer", ".status.toolCount", 0),
        ("Age", "date", ".metadata.creationTimestamp", 0),
        ("Message", "string", f"{ready}.message", 1),
    ]
    version = {
        "name": API_VERSION.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            },
        },
        "additionalPrinterColumns": [
            dict(zip(("name", "type", "jsonPath", "priority"), column, strict=True)) for column in columns
        ],
        "schema": {"openAPIV3Schema": schema_of(kind)},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.__name__,
                "plural": kind.plural,
                "singular": kind.__name__.lower(),
                "shortNames": [kind.short_name],
                "categories": ["toolfleet"],
            },
            "versions": [version],
        },
    }
