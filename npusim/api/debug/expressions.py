"""Expressions over a kernel's values, in Python's syntax.

They are interpreted here from tables, and never by `eval`. A name is only ever looked up, so
neither a kernel's text nor a command file can make Python run anything.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from npusim.api.arrays import split_type
from npusim.api.debug.memory import Region, values_of
from npusim.api.debug.names import Names
from npusim.api.debug.stop import Stop
from npusim.base.errors import InputError, LimitError, suggestion
from npusim.base.text import plural
from npusim.core.executed import Array, Indices, Variable

MAX_LENGTH = 1000


def _wide(value: Any) -> Any:
    """Convert numbers to 64 bits, so that no f16 overflows and no Python integer grows."""
    array = np.asarray(value)
    if array.dtype.kind in "bU":
        return array
    return array.astype(np.int64 if array.dtype.kind in "iuO" else np.float64)


def _position(find: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda values: np.array(np.unravel_index(find(values), values.shape))


FUNCTIONS: Mapping[str, Callable[[Array], Any]] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "min", "max", "sum", "mean")},
    **{name: getattr(np, name) for name in ("any", "all", "isnan", "isinf", "isfinite")},
    "argmax": _position(np.argmax),
    "argmin": _position(np.argmin),
    "count": np.count_nonzero,
    "where": np.argwhere,
    "shape": lambda values: np.array(values.shape, np.int64),
    "T": np.transpose,
}
"""The functions of one array. Each can also be written after it, as in `%sq.max()`."""

STANDING: Mapping[str, Callable[[Stop], Any]] = {
    "block": lambda stop: stop.block,
    "core": lambda stop: stop.core,
    "rank": lambda stop: stop.instruction.core.rank,
    "iteration": lambda stop: stop.iteration,
    "line": lambda stop: stop.location.line,
    "pc": lambda stop: stop.location.pc,
    "cycle": lambda stop: stop.cycle,
    "inf": lambda _: np.inf,
    "nan": lambda _: np.nan,
}
"""The names that mean the same in every kernel. A kernel's own `%block` needs its `%`."""

_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.invert,
    ast.Not: lambda value: not np.any(value),
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Subscript, ast.Slice, ast.Tuple, ast.Load, ast.Call),
    *(ast.Attribute, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.And, ast.Or, *_OPERATORS),
)
_FROM_C = {"&&": " and ", "||": " or ", "!": " not "}
_KEYWORDS = ("and", "or", "not", "True", "False")
_WORD = rf"\w(?:[\w$#]|::|\.(?!(?:{'|'.join(FUNCTIONS)})\b)(?=\w))*"
_NAME = rf"(?:%c-\d\w*|[%$]{_WORD}|(?!\d){_WORD})"
_TOKEN = re.compile(
    rf"""(?P<typed>(?:{_NAME}|0[xX]\w+)(?:\+\w+)?:(?:\d+x)*[a-z]\w*)|(?P<name>{_NAME})
    |(?P<literal>\d[\w.]*(?:(?<=[eE])[-+]\d+)?|"[^"]*"|'[^']*'|\.[A-Za-z]\w*)
    |(?P<space>\s+)|&&|\|\||!=|.""",
    re.VERBOSE,
)


class OutsideError(InputError):
    """An index is outside an array."""


class Selection(NamedTuple):
    """Some elements of a variable."""

    variable: Variable
    positions: Indices
    """The flat index of each in `values_of(variable)`."""

    def stored_positions(self) -> Indices:
        """List each element's flat index in `variable.load()`, which packed values share."""
        stored, count = self.variable.load().size, values_of(self.variable).size
        return self.positions.ravel() // max(count // max(stored, 1), 1)

    def addresses(self) -> Indices:
        """List the first byte of each element."""
        variable, positions = self.variable, self.stored_positions()
        if isinstance(variable, Region):  # It is dense, and may be huge.
            return variable.address + positions * variable.element.size
        return variable.addresses().ravel()[positions]


class Expression:
    """A user's expression, parsed once. One that `is_name` may have any characters."""

    def __init__(self, text: str, *, is_name: bool = False) -> None:
        self.text = text = text.strip()
        if not text:
            raise InputError("an expression is missing")
        if len(text) > MAX_LENGTH:
            raise LimitError(f"the expression is longer than the limit of {MAX_LENGTH} characters")
        self._names: dict[str, str] = {"_0": text} if is_name else {}
        """The user's name behind each of Python's."""
        try:
            python = "_0" if is_name else self._as_python(text).strip()
            self._tree = ast.parse(python, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._unreadable() from None
        called = set()
        for node in ast.walk(self._tree):
            if not isinstance(node, _SYNTAX) or (isinstance(node, ast.Call) and node.keywords):
                raise self._unreadable()
            if isinstance(node, ast.Call | ast.Attribute):
                self._function(node)
                called.add(getattr(getattr(node, "func", None), "id", None))
        used = (name for key, name in self._names.items() if key not in called)
        self.names = [name for name in used if name.removeprefix("$") not in STANDING]
        """The names that must mean something where it is evaluated."""

    @property
    def root(self) -> str | None:
        """The name, if the expression is only that or an index of that."""
        node = self._tree
        while isinstance(node, ast.Subscript):
            node = node.value
        name = self._names[node.id] if isinstance(node, ast.Name) else None
        return name if name in self.names else None

    def value(self, stop: Stop) -> Array:
        """Evaluate it. The result may be a view of simulated memory."""
        return np.asarray(self._guarded(lambda: self._evaluate(self._tree, stop, stop.names)))

    def variable(self, stop: Stop) -> Variable | None:
        """Find the variable, if the expression is one or some elements of one."""
        return _variable(stop.names, self.root) if self.root else None

    def holds(self, stop: Stop) -> bool:
        """Evaluate it as a condition, which an array meets if any element does."""
        return bool(self._guarded(lambda: np.any(self.value(stop))))

    def select(self, stop: Stop) -> Selection:
        """Find the elements that a name with optional indices stands for."""
        if self.root is None:
            raise InputError(f"'{self.text}' is not a name, or some elements of one")
        names = stop.names
        variable = _variable(names, self.root)
        shape = values_of(variable).shape

        def chosen(node: ast.expr, whole: Array) -> Array:
            if isinstance(node, ast.Subscript):
                return self._index(np.asarray(chosen(node.value, whole)), node, stop, names)
            return whole

        def positions() -> Array:
            """Index each axis's numbers apart, since those are views that take no memory."""
            axes = np.indices(shape, sparse=True) if shape else [np.zeros((), int)]
            index = [chosen(self._tree, np.broadcast_to(each, shape)) for each in axes]
            return np.asarray(np.ravel_multi_index(index, shape) if shape else index[0])

        return Selection(variable, self._guarded(positions))

    def _as_python(self, text: str) -> str:
        """Replace each name by one that Python can parse. After an operand, `%` is a remainder."""
        words, position, after_operand = [], 0, False
        text = re.sub(r"(?<![\w%$.])np\.", "", text)
        while match := _TOKEN.match(text, position):
            word, kind = match[0], match.lastgroup
            if after_operand and word[0] == "%":
                word, kind = "%", None
            elif kind == "typed" and split_type(word)[2] is None:  # a slice, such as `a:b`
                word = re.split(r"\+|:(?!:)", word)[0]
                kind = "literal" if word[0].isdigit() else "name"
            position += len(word)
            if kind in ("typed", "name") and word not in _KEYWORDS:
                key = f"_{len(self._names)}"
                self._names[key], word = word, f" {key} "
            if kind != "space":
                after_operand = word not in _KEYWORDS[:3] and (bool(kind) or word in ")]")
            words.append(_FROM_C.get(word, word))
        return "".join(words)

    def _unreadable(self) -> InputError:
        hint = "write names, indices, arithmetic and comparisons, as in abs(%t[2, :8]) > 1"
        return InputError(f"cannot read the expression '{self.text}'", hint=hint)

    def _function(self, node: ast.Call | ast.Attribute) -> tuple[Callable[..., Any], ast.expr]:
        """Give the function and its argument, of `max(x)`, `x.max()` or `x.shape`."""
        match node:
            case ast.Call(ast.Name(key), [argument]):
                name = self._names[key]
            case ast.Call(ast.Attribute(argument, name), []) | ast.Attribute(argument, name):
                pass
            case _:
                raise InputError(f"a function in '{self.text}' needs exactly one argument")
        if name not in FUNCTIONS:
            hint = suggestion(name, FUNCTIONS) or f"there are {', '.join(FUNCTIONS)}"
            raise InputError(f"there is no function named '{name}'", hint=hint)
        return FUNCTIONS[name], argument

    def _guarded(self, compute: Callable[[], Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return compute()
        except (ArithmeticError, IndexError, TypeError, ValueError, RecursionError) as why:
            raise InputError(f"cannot evaluate '{self.text}': {why}") from None

    def _evaluate(self, node: ast.expr, stop: Stop, names: Names) -> Any:
        def of(part: ast.expr) -> Any:
            return self._evaluate(part, stop, names)

        match node:
            case ast.Constant(int() | float() | str() as constant):
                return constant
            case ast.Name(key):
                return _named(self._names[key], stop, names)
            case ast.Subscript(whole):
                return self._index(np.asarray(of(whole)), node, stop, names)
            case ast.Call() | ast.Attribute():
                function, argument = self._function(node)
                return function(_wide(of(argument)))
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](_wide(of(left)), _wide(of(right)))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as constant)):
                return -constant
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](_wide(of(operand)))
            case ast.BoolOp(sign, parts):
                return (all if isinstance(sign, ast.And) else any)(np.any(of(p)) for p in parts)
            case ast.Compare(left, signs, others):
                values, met = [of(left), *map(of, others)], np.True_
                for comparison, first, second in zip(signs, values, values[1:], strict=False):
                    met = met & _OPERATORS[type(comparison)](first, second)
                return met
        raise self._unreadable()

    def _index(self, array: Array, node: ast.Subscript, stop: Stop, names: Names) -> Array:
        def whole(part: ast.expr | None) -> Any:
            return None if part is None else operator.index(self._evaluate(part, stop, names))

        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        index = [
            slice(whole(part.lower), whole(part.upper), whole(part.step))
            if isinstance(part, ast.Slice)
            else self._evaluate(part, stop, names)
            for part in parts
        ]
        name = self._names[node.value.id] if isinstance(node.value, ast.Name) else "the value"
        variable = names.find(name) if array.ndim < min(len(index), 2) else None
        if variable and (variable.points_into or isinstance(variable, Region)):
            hint = f"give it a shape, as in {name.partition(':')[0]}:{'64x' * len(index)}f32"
            raise InputError(f"{name} has no shape for so many indices", hint=hint)
        _check_index(name, array.shape, index)
        return array[tuple(index)]


def _variable(names: Names, name: str) -> Variable:
    return names.require(name.removeprefix("$"))


def _named(name: str, stop: Stop, names: Names) -> Any:
    standing = STANDING.get(name.removeprefix("$"))
    if standing is None:
        return values_of(_variable(names, name))
    if (value := standing(stop)) is None:
        hint = "it needs --timing" if name.endswith("cycle") else None
        raise InputError(f"this run has no {name}", hint=hint)
    return value


def _check_index(name: str, shape: tuple[int, ...], index: list[Any]) -> None:
    """Refuse an index outside an array, with the nearest one inside."""
    sizes = "x".join(map(str, shape))
    if len(index) > len(shape):
        what = f"is {sizes}, with {plural(len(shape), 'dimension')}" if shape else "is a scalar"
        raise InputError(f"{name} {what}")
    nearest, is_outside = [], False
    for part, size in zip(index, shape, strict=False):
        first = part.start if isinstance(part, slice) else part
        if first is not None and np.asarray(first).dtype.kind in "iuO" and not np.ndim(first):
            is_outside |= not -size <= first < size
            first = min(max(first, -size), size - 1)
        nearest.append(f"{first or ''}:" if isinstance(part, slice) else str(first))
    if is_outside:
        hint = f"the nearest valid index is [{', '.join(nearest)}]" if all(shape) else None
        raise OutsideError(f"the index is outside {name}, which is {sizes} here", hint=hint)
