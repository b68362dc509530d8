"""Where the comparison says compatible, arguments that were valid stay valid.

Valid arguments satisfy the old schema, and do not use a name that only the new schema lists: that is the allowance for
a new optional argument. So an edit here adds only the property `added`, which no value holds.
"""

import copy
import random

import jsonschema_rs
import pytest

from toolfleet_api.compat import breaking

NAMES = ["a", "b"]
SCALARS = [None, True, False, -1, 0, 1, 2, 4, 0.5, 1.5, "", "a", "b", "ab", "abc"]
TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]


def value(rng, depth=2):
    form = rng.randrange(4) if depth else 0
    if form < 2:
        return rng.choice(SCALARS)
    if form == 2:
        return [value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {name: value(rng, depth - 1) for name in [*NAMES, "unlisted"] if rng.random() < 0.5}


def keyword(rng, depth):
    def sub():
        return schema(rng, depth - 1)

    plain = [
        lambda: {"type": rng.choice(TYPES)},
        lambda: {"type": rng.sample(TYPES, 3)},
        lambda: {"enum": rng.sample(SCALARS, 3)},
        lambda: {"const": rng.choice(SCALARS)},
        lambda: {rng.choice(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): rng.choice([0, 0.5, 1])},
        lambda: {rng.choice(["min", "max"]) + rng.choice(["Length", "Items", "Properties"]): rng.randrange(3)},
        lambda: {"multipleOf": rng.choice([1, 2, 4, 0.5])},
        lambda: {"pattern": rng.choice(["^a", "b$"])},
        lambda: {"uniqueItems": rng.random() < 0.5},
        lambda: {"required": rng.sample(NAMES, rng.randrange(3))},
        lambda: {"dependentRequired": {"a": ["b"]}},
    ]
    nested = [
        lambda: {"properties": {name: sub() for name in NAMES}},
        lambda: {rng.choice(["anyOf", "oneOf", "allOf"]): [sub(), sub()]},
        lambda: {rng.choice(["items", "additionalProperties"]): sub()},
        lambda: {rng.choice(["not", "if", "then", "contains", "unevaluatedProperties"]): sub()},
        lambda: {"prefixItems": [sub()]},
        lambda: {"patternProperties": {rng.choice(["^a", "^u"]): sub()}},
        lambda: {"$ref": "#/$defs/shared"} if depth > 1 else {"items": {"$ref": "#/$defs/shared"}},
    ]
    return rng.choice(nested if depth and rng.random() < 0.6 else plain)()


def schema(rng, depth):
    if rng.random() < 0.1:
        return rng.random() < 0.5
    return {key: item for _ in range(rng.randint(1, 2)) for key, item in keyword(rng, depth).items()}


def subschemas(node):
    if isinstance(node, dict):
        yield node
        for key, item in node.items():
            if key in ("properties", "patternProperties", "$defs"):
                item = list(item.values())
            for child in item if isinstance(item, list) else [] if key == "dependentRequired" else [item]:
                yield from subschemas(child)


def edited(rng, old):
    new = copy.deepcopy(old)
    for _ in range(rng.randint(1, 2)):
        node = rng.choice([*subschemas(new["properties"]["x"]), *subschemas(new["$defs"]["shared"])] or [{}])
        edit = rng.randrange(3)
        if edit == 0 and node:
            del node[rng.choice(list(node))]
        elif edit == 1 and "properties" in node:
            node["properties"]["added"] = schema(rng, 0)
        else:
            # New `properties` would list names that values already use.
            node.update({key: item for key, item in keyword(rng, 1).items() if key != "properties"})
    return new


@pytest.mark.parametrize("seed", range(3))
def test_arguments_that_were_valid_stay_valid(seed):
    rng = random.Random(seed)
    arguments = [{"x": value(rng)} for _ in range(300)]
    passed = held = 0
    for _ in range(1000):
        old = {"type": "object", "properties": {"x": schema(rng, 2)}, "$defs": {"shared": schema(rng, 1)}}
        new = edited(rng, old)
        if breaking([{"name": "t", "inputSchema": old}], [{"name": "t", "inputSchema": new}]):
            held += 1
        elif old != new:
            passed += 1
            before, after = jsonschema_rs.validator_for(old), jsonschema_rs.validator_for(new)
            lost = [given for given in arguments if before.is_valid(given) and not after.is_valid(given)]
            assert not lost, (old, new)
    assert passed > 200
    assert held > 200
