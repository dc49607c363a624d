"""Integer expressions in assembly text."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from npusim.base.errors import InputError, suggestion

MAX_CHARACTERS = 400
SYMBOL = r"[A-Za-z_.$][A-Za-z0-9_.$]*"

_LIMIT = 1 << 64
_OPERATORS: Mapping[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda value, count: value << min(count, 65),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}


def evaluate(text: str, symbols: Mapping[str, int]) -> int:
    """Evaluate numbers and symbols joined by C's arithmetic and bitwise operators."""

    def substitute(token: re.Match[str]) -> str:
        if token[0][0].isdigit():
            return str(int(token[0], 0))
        if token[0] not in symbols:
            raise InputError(f"'{token[0]}' is not defined", hint=suggestion(token[0], symbols))
        return f"({symbols[token[0]]})"

    if len(text) > MAX_CHARACTERS:
        raise InputError(f"an expression is longer than {MAX_CHARACTERS} characters")
    try:
        if not re.fullmatch(r"[\w.$\s()+\-*/%&|^~<>]+", text, re.ASCII):
            raise ValueError(text)
        numeric = re.sub(rf"[0-9]\w*|{SYMBOL}", substitute, text.strip())
        value = _value(ast.parse(numeric, mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError):
        raise InputError(f"'{text.strip()}' is not an integer expression") from None
    if not -_LIMIT // 2 <= value < _LIMIT:
        raise InputError(f"'{text.strip()}' does not fit in 64 bits")
    return value


def _value(node: Any) -> int:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](_value(node.operand))
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    raise ValueError(node)
