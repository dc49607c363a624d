"""The few ops whose custom syntax is more than operands, attributes and types."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from npusim.isa.numerics.formats import FORMATS
from npusim.isa.pto.syntax.tree import Operation, Region, Value
from npusim.isa.pto.syntax.types import Type

if TYPE_CHECKING:
    from npusim.isa.pto.syntax.parser import Parser

_VISIBILITIES = ("private", "public", "nested")


def _module(parser: "Parser", op: Operation) -> list[Type]:
    if parser.tokens.peek()[0] == "@":
        op.attributes["sym_name"] = _symbol(parser)[1:]
    _attributes_clause(parser, op)
    op.regions.append(parser.region(op.name))
    return []


def _function(parser: "Parser", op: Operation) -> list[Type]:
    tokens = parser.tokens
    if tokens.peek() in _VISIBILITIES:
        op.attributes["sym_visibility"] = tokens.take()
    op.attributes["sym_name"] = _symbol(parser)[1:]
    arguments = []
    if tokens.peek() == "(" and tokens.peek(1)[0] != "%":
        parser.reader.types()
    else:
        tokens.expect("(")
        arguments = parser.arguments()
    if tokens.accept("->"):
        parser.reader.types()
    _attributes_clause(parser, op)
    if tokens.peek() == "{":
        op.regions.append(parser.region(op.name, arguments))
    return []


def _call(parser: "Parser", op: Operation) -> list[Type]:
    op.attributes["callee"] = _symbol(parser)
    parser.tokens.expect("(")
    op.items = parser.values(")")
    op.attributes.update(parser.reader.optional_dictionary())
    parser.tokens.expect(":")
    return parser.reader.function_type()[1]


def _constant(parser: "Parser", op: Operation) -> list[Type]:
    op.attributes.update(parser.reader.optional_dictionary())
    value, type = parser.reader.typed_attribute()
    op.attributes["value"] = value
    if type is None and not isinstance(value, bool):
        raise parser.tokens.unexpected("':' and the constant's type")
    return [type or FORMATS["i1"]]


def _comparison(parser: "Parser", op: Operation) -> list[Type]:
    op.attributes["predicate"] = parser.tokens.take().strip('"')
    return parser.custom(op)


def _condition(parser: "Parser", op: Operation) -> list[Type]:
    types = parser.custom(op)
    op.items = tuple(op.operands)
    return types


def _alloca(parser: "Parser", op: Operation) -> list[Type]:
    op.items = (parser.scopes.use(),)
    parser.tokens.expect("x")
    op.attributes["elem_type"] = parser.reader.type()
    return parser.custom(op)


def _element_pointer(parser: "Parser", op: Operation) -> list[Type]:
    """Read `llvm.getelementptr`, in which the type of the elements follows that of the result."""
    types = parser.custom(op)
    if len(types) != 2:
        raise parser.tokens.unexpected("',' and the type of the elements")
    op.attributes["elem_type"] = types[1]
    return types[:1]


def _for(parser: "Parser", op: Operation) -> list[Type]:
    tokens = parser.tokens
    if tokens.accept("unsigned"):
        op.attributes["unsignedCmp"] = True
    index, lower = _binding(parser)
    tokens.expect("to")
    upper = parser.scopes.use()
    tokens.expect("step")
    step = parser.scopes.use()
    carried, initial = _bindings(parser) if tokens.accept("iter_args") else ([], [])
    types = parser.reader.types() if tokens.accept("->") else []
    if len(types) != len(carried):
        raise tokens.unexpected(f"'->' and {len(carried)} type(s), one for each of iter_args")
    for value, type in zip(carried, types, strict=True):
        value.type = type
    if tokens.accept(":"):
        index.type = parser.reader.type()
    op.items = (lower, upper, step, *initial)
    op.regions.append(parser.region(op.name, [index, *carried]))
    op.attributes.update(parser.reader.optional_dictionary())
    return types


def _if(parser: "Parser", op: Operation) -> list[Type]:
    op.items = (parser.scopes.use(),)
    types = parser.reader.types() if parser.tokens.accept("->") else []
    op.regions.append(parser.region(op.name))
    op.regions.append(parser.region(op.name) if parser.tokens.accept("else") else Region([], []))
    op.attributes.update(parser.reader.optional_dictionary())
    return types


def _while(parser: "Parser", op: Operation) -> list[Type]:
    carried, initial = _bindings(parser) if parser.tokens.peek() == "(" else ([], [])
    op.items = tuple(initial)
    parser.tokens.expect(":")
    _, types = parser.reader.function_type()
    op.regions.append(parser.region(op.name, carried))
    parser.tokens.expect("do")
    op.regions.append(parser.region(op.name))
    _attributes_clause(parser, op)
    return types


def _index_switch(parser: "Parser", op: Operation) -> list[Type]:
    tokens = parser.tokens
    op.items = (parser.scopes.use(),)
    op.attributes.update(parser.reader.optional_dictionary())
    types = parser.reader.types() if tokens.accept("->") else []
    while types and tokens.accept(","):
        types.append(parser.reader.type())
    op.attributes["cases"] = []
    while tokens.accept("case"):
        op.attributes["cases"].append(parser.reader.literal())
        op.regions.append(parser.region(op.name))
    tokens.expect("default")
    op.regions.insert(0, parser.region(op.name))
    return types


def _successor(parser: "Parser", op: Operation) -> None:
    """Read a branch's target: `^label` or `^label(%a, %b : type, type)`."""
    op.attributes.setdefault("successors", []).append(parser.label())
    if parser.tokens.peek() == "(":
        op.items += parser.group(op, None).items


def _branch(parser: "Parser", op: Operation) -> list[Type]:
    _successor(parser, op)
    return []


def _conditional_branch(parser: "Parser", op: Operation) -> list[Type]:
    op.items = (parser.scopes.use(),)
    for _ in range(2):
        parser.tokens.expect(",")
        _successor(parser, op)
    return []


def _switch(parser: "Parser", op: Operation) -> list[Type]:
    """Read `%flag : type, [default: successor, 1: successor, ...]`."""
    tokens = parser.tokens
    op.items = (parser.scopes.use(),)
    tokens.expect(":")
    parser.reader.type()
    for token in (",", "[", "default", ":"):
        tokens.expect(token)
    _successor(parser, op)
    op.attributes["case_values"] = []
    while tokens.accept(","):
        op.attributes["case_values"].append(parser.reader.literal())
        tokens.expect(":")
        _successor(parser, op)
    tokens.expect("]")
    return []


def _symbol(parser: "Parser") -> str:
    if parser.tokens.peek()[0] != "@":
        raise parser.tokens.unexpected("a name that starts with '@'")
    return str(parser.reader.literal())


def _attributes_clause(parser: "Parser", op: Operation) -> None:
    if parser.tokens.accept("attributes"):
        parser.tokens.expect("{")
        op.attributes = parser.reader.entries() | op.attributes


def _binding(parser: "Parser") -> tuple[Value, Value]:
    """Read `%new = %initial`, and return both values."""
    index = parser.new_name()
    parser.tokens.expect("=")
    initial = parser.scopes.use()
    return Value(parser.tokens.all[index], initial.type, parser.tokens.location(index)), initial


def _bindings(parser: "Parser") -> tuple[list[Value], list[Value]]:
    parser.tokens.expect("(")
    pairs = [_binding(parser) for _ in parser.tokens.separated(")")]
    return [new for new, _ in pairs], [initial for _, initial in pairs]


READERS: Mapping[str, Callable[["Parser", Operation], list[Type]]] = {
    "builtin.module": _module,
    "func.func": _function,
    "func.call": _call,
    **dict.fromkeys(("arith.constant", "pto.constant"), _constant),
    **dict.fromkeys(("arith.cmpi", "arith.cmpf", "pto.cmpi", "pto.cmpf"), _comparison),
    "cf.br": _branch,
    "cf.cond_br": _conditional_branch,
    "cf.switch": _switch,
    "llvm.alloca": _alloca,
    "llvm.getelementptr": _element_pointer,
    "scf.condition": _condition,
    "scf.for": _for,
    "scf.if": _if,
    "scf.while": _while,
    "scf.index_switch": _index_switch,
}
"""The readers by op name. Each reads the rest of its op, and returns the results' types."""
