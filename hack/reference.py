"""The reference pages, from the same models and commands that run."""

import json
from collections.abc import Iterator

import click

from hack import crds
from hack.chart_values import Values
from hack.crds import Json
from toolfleet_api.workload import Workload
from toolfleet_cli.commands import cli


def _type(field: Json) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "(ms|s|m|h|d)" in field.get("pattern", ""):
        return "duration"
    return "map" if "additionalProperties" in field else field.get("type", "quantity")


def _rows(schema: Json, path: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        inner = field.get("items", field)
        notes = ["Required."] if name in schema.get("required", ()) else []
        notes += [f"Default: `{json.dumps(field['default'])}`."] if field.get("default", "") != "" else []
        notes += [f"Rule: {rule['message']}." for rule in inner.get("x-kubernetes-validations", ())]
        text = " ".join([field["description"], *notes]).replace("|", "\\|")
        yield f"| `{path}{name}` | {_type(field)} | {text} |"
        yield from _rows(inner, f"{path}{name}{'[]' if 'items' in field else ''}.")


def _table(schema: Json) -> str:
    return "\n".join(["| Field | Type | Meaning |", "|---|---|---|", *_rows(schema, "")])


def resource(kind: type[Workload]) -> str:
    schema = crds.schema_of(kind)
    spec, status = schema["properties"]["spec"], schema["properties"]["status"]
    rules = "".join(f"- {rule['message']}\n" for rule in spec["x-kubernetes-validations"])
    return (
        f"# {kind.__name__}\n\n{schema['description']}\n\n"
        f"Its `apiVersion` is `toolfleet.dev/v1alpha1`, and its short name `{kind.short_name}`. A name starts with a "
        "letter, and has up to 50 lower-case letters, digits and dashes. A duration is such as `500ms`, `1h30m` or "
        f"`7d`.\n\n## spec\n\n{rules}\n{_table(spec)}\n\n## status\n\n{_table(status)}\n"
    )


def chart() -> str:
    schema = Values.model_json_schema()
    table = _table(crds.structural({"properties": schema["properties"]}, schema["$defs"]))
    return f"# Chart values\n\n[values.yaml](../../charts/toolfleet/values.yaml) has every default.\n\n{table}\n"


def command() -> str:
    root = click.Context(cli, info_name="toolfleet", terminal_width=110, max_content_width=110)
    sections = [f"# The command\n\n```text\n{cli.get_help(root)}\n```\n"]
    for name, one in sorted(cli.commands.items()):
        sections.append(f"## {name}\n\n```text\n{one.get_help(click.Context(one, root, name))}\n```\n")
    return "\n".join(sections)
