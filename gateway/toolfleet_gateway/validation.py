"""Checks a tool's arguments, and words each fault so that a model can correct it."""

import itertools
import logging

import jsonschema_rs
from msgspec import Raw

from toolfleet_api.config import Json
from toolfleet_api.text import one_line
from toolfleet_gateway.calls import lookalike
from toolfleet_gateway.messages import decode_exactly, encode

log = logging.getLogger(__name__)
MAX_FAULTS = 8
EXPLAINED = 256 * 1024  # bytes; in larger arguments only the first fault is looked for


def _compile(schema: object) -> jsonschema_rs.JsonTextValidator:
    # Formats are notes by default in the current draft, and servers rarely mean them strictly.
    return jsonschema_rs.JsonTextValidator(schema, offline=True, validate_formats=False, mask="the value")  # type: ignore[arg-type]


class Checker:
    """A tool's own schema is skipped if it cannot be compiled. A limit that a user set is never skipped."""

    def __init__(self, tool: str, schema: object, limits: list[Json]) -> None:
        self._limits, self._broken = limits, False
        self._validators = []
        for index, one in enumerate([*limits, schema] if isinstance(schema, dict) else limits):
            try:
                self._validators.append(_compile(one))
            except (ValueError, jsonschema_rs.ReferencingError, RecursionError) as error:
                self._broken |= index < len(limits)
                log.warning("A schema of %s cannot be compiled: %s", one_line(tool, 128), one_line(str(error)))

    def check(self, arguments: Raw | None) -> tuple[Raw | None, list[str]]:
        """The arguments to send on, and their faults."""
        text = b"{}" if arguments is None or (len(arguments) == 4 and bytes(arguments) == b"null") else bytes(arguments)
        if not text.startswith(b"{"):
            return arguments, ["arguments: they must be an object"]
        if self._broken:
            return arguments, ["arguments: the limit in the server's spec.tools is not a valid JSON Schema"]
        if self._limits:
            # Parsers differ on a repeated key, so the server gets exactly what was checked.
            values = decode_exactly(text)
            arguments = Raw(text := encode(values))
            if key := next(filter(None, (_disguised(values, limit) for limit in self._limits)), None):
                return arguments, [f"{one_line(key, 100)}: it differs only in case from a limited argument"]
        for validator in self._validators:
            try:
                if not validator.is_valid(text):
                    return arguments, _faults(validator, text)
            except ValueError as error:
                return arguments, [f"arguments: {one_line(str(error))}"]
        return arguments, []


def _disguised(value: object, schema: object) -> str | None:
    if isinstance(value, list) and isinstance(schema, dict):
        return next(filter(None, (_disguised(item, schema.get("items")) for item in value)), None)
    if not isinstance(value, dict) or not isinstance(schema, dict):
        return None
    properties = schema.get("properties", {})
    parts = [(value.get(name), part) for name, part in properties.items()]
    parts += [(value, part) for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ())]
    parts += [(value, schema.get(keyword)) for keyword in ("not", "if", "then", "else")]
    return lookalike(value, properties) or next(filter(None, itertools.starmap(_disguised, parts)), None)


def _faults(validator: jsonschema_rs.JsonTextValidator, text: bytes) -> list[str]:
    try:
        if len(text) > EXPLAINED:
            validator.validate(text)
        errors = list(itertools.islice(validator.iter_errors(text), MAX_FAULTS))
    except jsonschema_rs.ValidationError as error:
        errors = [error]
    return [f"{one_line('.'.join(map(str, e.instance_path)), 100) or 'arguments'}: {_explain(e)}" for e in errors]


def _explain(error: jsonschema_rs.ValidationError) -> str:
    kind = error.kind
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.Enum):
        return one_line(f"the value must be one of {encode(kind.options).decode()}", 600)
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.AnyOf | jsonschema_rs.ValidationErrorKind.OneOfNotValid):
        options = [
            ".".join(map(str, [*one[0].instance_path[len(error.instance_path) :], ""])).replace(".", " ")
            + _explain(one[0])
            for one in kind.context[:4]
            if one
        ]
        return one_line(f"it fits none of the allowed forms: {'; or '.join(options)}", 600)
    return one_line(error.message)
