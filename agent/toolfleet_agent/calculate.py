"""Arithmetic with bounded time and memory. The expression is walked, never run."""

import ast
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from toolfleet_agent.tools import BadArgument, Origin, Result, Tool, object_schema, string
from toolfleet_api.config import Json

MAX_LENGTH = 2000
MAX_BITS = 10_000

Number = int | float


def _power(base: Number, exponent: Number) -> Number:
    if not isinstance(base, int) or not isinstance(exponent, int) or exponent < 0:
        return math.pow(base, exponent)
    if (abs(base).bit_length() - 1) * exponent > MAX_BITS:
        raise OverflowError
    return int(base**exponent)


def _factorial(number: int) -> int:
    if number > MAX_BITS:
        raise OverflowError
    return math.factorial(number)


def _round(number: Number, digits: int = 0) -> Number:
    """Halves of the number as it is written go away from zero. Python's own makes 2 of 2.5, and 2.67 of 2.675."""
    if abs(digits) > MAX_BITS:
        raise OverflowError
    scale = Fraction(10) ** operator.index(digits)
    size = math.floor(abs(Fraction(str(number))) * scale + Fraction(1, 2)) / scale
    rounded = -size if number < 0 else size
    return float(rounded) if digits > 0 and isinstance(number, float) else int(rounded)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = "sqrt exp log log2 log10 sin cos tan asin acos atan atan2 degrees radians floor ceil gcd"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "pow": _power,
    "factorial": _factorial,
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_GRAMMAR = f"numbers, + - * / // % **, brackets, {', '.join(_CONSTANTS)}, and {', '.join(_FUNCTIONS)}"


def evaluate(expression: str) -> Number:
    if len(expression) > MAX_LENGTH:
        raise BadArgument(f"The expression is longer than {MAX_LENGTH} characters.")
    try:
        return _value(ast.parse(expression.strip().replace("^", "**"), mode="eval").body)
    except OverflowError:
        raise BadArgument("A number is too large.") from None
    except (RecursionError, MemoryError):
        raise BadArgument("The expression is nested too deeply.") from None
    except (SyntaxError, ArithmeticError, ValueError, TypeError) as error:
        raise BadArgument(f"Cannot calculate that: {error}.") from None


def _value(node: ast.expr) -> Number:
    value: Number
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            value = number
        case ast.Name(name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
            value = _OPERATORS[type(symbol)](_value(left), _value(right))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*map(_value, arguments))
        case _:
            raise BadArgument(f"An expression may hold only {_GRAMMAR}.")
    if value.bit_length() > MAX_BITS if isinstance(value, int) else not math.isfinite(value):
        raise OverflowError
    return value


def calculate_tool() -> Tool:
    async def run(arguments: Json, _: Origin) -> Result:
        return Result(str(evaluate(string(arguments, "expression"))))

    schema = object_schema({"expression": "For example: (2 + 3) * sqrt(16)"})
    return Tool("", "calculate", f"Calculates an arithmetic expression of {_GRAMMAR}.", schema, run)
