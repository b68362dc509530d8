"""The base of every resource model, and rules that hold both in the API server and in Python."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import durationpy
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from toolfleet_api.text import LABEL

Duration = Annotated[str, Field(pattern=r"^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d))+$", max_length=32)]
Name = Annotated[str, Field(min_length=1, max_length=253)]
Globs = Annotated[list[Annotated[str, Field(min_length=1, max_length=512)]], Field(max_length=512)]
Url = Annotated[
    str,
    Field(
        pattern=r"^https?://([A-Za-z0-9_]([-A-Za-z0-9_.]*)|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][^\s#]*)?$",
        max_length=2048,
    ),
]
Reference = Annotated[str, Field(pattern=f"^({LABEL}/)?{LABEL}$", max_length=127)]
_QUANTITY = r"^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$"
Quantity = Annotated[
    Annotated[str, Field(pattern=_QUANTITY)] | NonNegativeInt | NonNegativeFloat,
    # A CRD's int-or-string would refuse `cpu: 0.5`, which a pod takes.
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True, "pattern": _QUANTITY, "minimum": 0}),
]
FreeForm = dict[str, Any]


def wire_name(field: str) -> str:
    return to_camel(field).replace("Url", "URL").replace("Api", "API")


def seconds(duration: str) -> float:
    return float(durationpy.from_str(duration).total_seconds())


@dataclass(frozen=True)
class Rule:
    """A check across fields: in CEL for `kubectl apply`, and in Python for local mode."""

    message: str
    cel: str
    holds: Callable[[Any], object]


def exactly_one(*names: str) -> Rule:
    wire = [wire_name(name) for name in names]
    return Rule(
        f"set exactly one of {', '.join(wire)}",
        f"[{', '.join(f'has(self.{name})' for name in wire)}].filter(x, x).size() == 1",
        lambda model: sum(getattr(model, name) is not None for name in names) == 1,
    )


def needs(name: str, *others: str) -> Rule:
    return Rule(
        f"{wire_name(name)} needs {' or '.join(map(wire_name, others))}",
        " || ".join([f"!has(self.{wire_name(name)})", *(f"has(self.{wire_name(other)})" for other in others)]),
        lambda model: name not in model.model_fields_set or any(getattr(model, other) is not None for other in others),
    )


class Model(BaseModel):
    """A field's docstring is its description in the CRD, in `kubectl explain` and in the reference."""

    model_config = ConfigDict(
        alias_generator=wire_name,
        use_attribute_docstrings=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        json_schema_extra=lambda schema, model: schema.update(
            {"x-kubernetes-validations": [{"rule": rule.cel, "message": rule.message} for rule in model.rules]}
            if model.rules
            else {}
        ),
    )
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="after")
    def _obeys_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise ValueError(rule.message)
        return self

    def plain(self) -> FreeForm:
        """The fields that were given, as Kubernetes spells them."""
        return self.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
