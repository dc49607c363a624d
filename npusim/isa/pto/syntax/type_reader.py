"""Turns the text of a type into its `Type`."""

import re
from collections.abc import Callable, Mapping
from math import prod
from typing import Any

from npusim.base.errors import InputError, LimitError, UnsupportedError, suggestion
from npusim.isa.numerics.formats import FORMATS, U8, Format, odd_integer
from npusim.isa.pto.syntax.tokens import MAX_TYPE_NESTING, quoted
from npusim.isa.pto.syntax.types import (
    ArrayType,
    MemRefType,
    MultiTileType,
    OtherType,
    PointerType,
    Shape,
    TileType,
    Type,
    VectorType,
    ViewType,
)

MAX_TYPE_CHARACTERS = 4096
MAX_LANES = 1 << 16
MAX_INTEGER_BITS = 128

SPACES = {
    **{space: space for space in ("gm", "ub", "l1", "l0a", "l0b", "l0c", "bt", "fb")},
    "vec": "ub",
    "mat": "l1",
    "left": "l0a",
    "right": "l0b",
    "acc": "l0c",
    "bias": "bt",
    "scaling": "fb",
    "zero": "gm",
}
"""Every spelling of an address space, and npusim's name for it."""

SCALARS = {
    **{name: name for name in ("f64", "f32", "f16", "bf16", "i1")},
    **{f"{sign}{bits}": f"i{bits}" for sign in ("i", "si") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    "index": "i64",
    "f8E4M3FN": "e4m3",
    "f8E4M3": "e4m3",
    "f8E5M2": "e5m2",
    "f8E8M0FNU": "e8m0",
    "!pto.f8E8M0": "e8m0",
    "!pto.hif8": "hif8",
    "!pto.f4E2M1x2": "e2m1x2",
    "!pto.f4E1M2x2": "e1m2x2",
    "!pto.hif8x2": "hif8x2",
    "!pto.bf16x2": "bf16x2",
}
"""Every spelling of an element type, and the name of its format."""

_ODD_INTEGERS = (
    frozenset(
        f"{sign}{bits}" for sign in ("i", "si", "ui") for bits in range(2, MAX_INTEGER_BITS + 1)
    )
    - SCALARS.keys()
)
"""The integer types that only the scalar unit's arithmetic has, such as `i4` and `i128`."""
_OPAQUE = (
    *("pto.mask", "pto.vmi.mask", "pto.align", "pto.pipe", "pto.struct", "pto.eventid_array"),
    *("pto.async_session", "pto.async_event", "pto.prefetch_async_context"),
    *("pto.dma_session", "pto.comm_session"),
    *("llvm.ptr", "llvm.array", "llvm.struct", "llvm.func", "llvm.void"),
)
"""The types that are known by name alone. The ops that take them read their parameters."""
_NUMBERED_SPACES = ("gm", "gm", "l1", "l0a", "l0b", "l0c", "ub", "bt", "fb")
_TILE_WORDS = {
    "blayout": ("row_major", "col_major"),
    "slayout": ("none_box", "row_major", "col_major"),
    "pad": ("null", "zero", "max", "min"),
    "compact": ("null", "normal", "row_plus_one"),
}
_TILE_KEYS = ("loc", "dtype", "rows", "cols", "v_row", "v_col", "valid", "fractal", *_TILE_WORDS)
_DIMENSIONS = re.compile(r"(?:(?:\?|-?\d+)x)*")
_INTEGER = re.compile(r"-?\d{1,19}", re.ASCII)
_UNMODELLED_SCALAR = re.compile(r"[su]?i\d+|f\d+(E\w+)?|tf32|!pto\.\w+")
_STRIDED = re.compile(r"strided<\[([^\]]*)\](?:,offset:(.*))?>")
_ALIAS = re.compile(r"[!#](?:[\w$]|-(?!>))++(?![.<])")
_BRACKETS = re.compile(r"([<(\[]|(?<!-)>|[)\],])")


def is_type(token: str) -> bool:
    """Whether a token can only be a type."""
    return (
        token[0] == "!"
        or token in SCALARS
        or token in _ODD_INTEGERS
        or (token.startswith(("memref", "vector", "tensor")) and token[-1] == ">")
    )


def read_type(text: str, aliases: Mapping[str, str]) -> Type:
    """The type that a token spells. Errors have no location yet."""
    text = expand(text, aliases)
    if text.startswith("<"):
        text = _unabbreviated(text)
    return _type(text, 0)


def expand(text: str, aliases: Mapping[str, str]) -> str:
    """Remove a token's white space, and write out its aliases."""
    text = "".join(text.split())
    if aliases and len(text) <= MAX_TYPE_CHARACTERS:
        text = _ALIAS.sub(lambda alias: aliases.get(alias[0], alias[0]), text)
    if len(text) > MAX_TYPE_CHARACTERS:
        raise LimitError(f"a type is longer than the limit of {MAX_TYPE_CHARACTERS} characters")
    return text


def split_parameters(text: str) -> list[str]:
    """Split a text at the commas that are outside all brackets."""
    parts: list[list[str]] = [[]]
    depth = 0
    for piece in _BRACKETS.split(text):
        depth += (piece in ("<", "(", "[")) - (piece in (">", ")", "]"))
        if piece == "," and depth == 0:
            parts.append([])
        else:
            parts[-1].append(piece)
    return ["".join(part).strip() for part in parts]


def _unabbreviated(text: str) -> str:
    """Restore the name that MLIR leaves out of a type where the op allows only one.

    The type's parameters tell which it is.
    """
    first = split_parameters(text[1:-1])[0]
    if first in SPACES or first.startswith("loc="):
        return "!pto.tile_buf" + text
    if first in SCALARS or first.startswith("vector<"):
        return "!pto.ptr" + text
    if "x" not in first:
        return "!pto.mask" + text
    shape, _ = _shaped(first)
    return ("!pto.vreg" if len(shape) == 1 and shape[0] else "!pto.tensor_view") + text


def _type(text: str, depth: int) -> Type:
    if text in SCALARS:
        return _element(text)
    if text in _ODD_INTEGERS:
        return odd_integer(int(text.lstrip("sui")), signed=text[0] != "u")
    if depth > MAX_TYPE_NESTING:
        raise LimitError(f"types are nested deeper than the limit of {MAX_TYPE_NESTING}")
    name, bracket, body = text.partition("<")
    if name.startswith("!") and "." not in name:
        raise InputError(f"the type alias {quoted(name)} is not defined")
    name = name.removeprefix("!")
    parameters = split_parameters(body[:-1]) if bracket else []
    if name == "llvm.ptr" and parameters not in ([], ["0"]):
        return PointerType(U8, _space(parameters[0]))
    if name in _READERS:
        if not parameters:
            raise InputError(f"the type {name} needs its parameters between '<' and '>'")
        return _READERS[name](name, parameters)
    if name not in _OPAQUE:
        known = [f"!{each}" for each in (*_READERS, *_OPAQUE)] + list(SCALARS)
        raise UnsupportedError(f"unknown type !{name[:80]}", hint=suggestion(f"!{name}", known))
    inner = (_type(part, depth + 1) if part and is_type(part) else part for part in parameters)
    return OtherType(name, tuple(inner))


def _element(text: str) -> Format:
    if SCALARS.get(text) in FORMATS:
        return FORMATS[SCALARS[text]]
    if _UNMODELLED_SCALAR.fullmatch(text):
        raise UnsupportedError(f"the element type {quoted(text)} is not supported")
    raise InputError(f"{quoted(text)} is not an element type", hint=suggestion(text, SCALARS))


def _space(text: str) -> str:
    word = text.removeprefix("#pto.address_space<").removesuffix(">").partition(":")[0].lower()
    if word in SPACES:
        return SPACES[word]
    if _INTEGER.fullmatch(word) and 0 <= int(word) < len(_NUMBERED_SPACES):
        return _NUMBERED_SPACES[int(word)]
    raise InputError(f"{quoted(word)} is not an address space", hint=suggestion(word, SPACES))


def _integer(text: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise InputError(f"expected a whole number in this type, but found {quoted(text)}")
    return int(text)


def _size(text: str) -> int | None:
    return None if text == "?" or _integer(text) < 0 else int(text)


def _shaped(text: str) -> tuple[Shape, str]:
    """Split a text such as `16x?xf32` into its sizes and the rest."""
    dimensions = _DIMENSIONS.match(text)
    assert dimensions is not None  # It matches the empty text.
    return tuple(map(_size, dimensions[0].split("x")[:-1])), text[dimensions.end() :]


def _pointer(_: str, parameters: list[str]) -> Type:
    pointee, *rest = parameters
    space = _space(rest[0]) if rest else "gm"
    if pointee.startswith("vector<"):
        vector = _vector("vector", [pointee.removeprefix("vector<")[:-1]])
        return PointerType(vector.element, space, vector.lanes)
    return PointerType(_element(pointee), space)


def _view(name: str, parameters: list[str]) -> Type:
    shape, element = _shaped(parameters[0])
    return ViewType(_element(element), shape, is_partition="partition" in name)


def _array(_: str, parameters: list[str]) -> Type:
    shape, element = _shaped(parameters[0])
    return ArrayType(_element(element), shape)


def _vector(name: str, parameters: list[str]) -> VectorType:
    shape, element = _shaped(parameters[0])
    if len(shape) != 1 or not shape[0]:
        raise InputError(f"the type {name} needs one positive lane count, as in <64xf32>")
    if shape[0] > MAX_LANES:
        raise LimitError(f"the type {name} has more than the limit of {MAX_LANES} lanes")
    signless = element[1:].isdigit() and element[0] == "i"
    return VectorType(name, _element(element), shape[0], signless, ",".join(parameters[1:]))


def _memref(_: str, parameters: list[str]) -> Type:
    shape, element = _shaped(parameters[0])
    fields: dict[str, Any] = {}
    for parameter in parameters[1:]:
        if strided := _STRIDED.fullmatch(parameter):
            fields["strides"] = tuple(_size(size) for size in strided[1].split(",") if size)
            fields["offset"] = _size(strided[2] or "0")
        elif parameter.startswith("affine_map"):
            raise UnsupportedError("a memref with an affine map is not supported")
        else:
            fields["space"] = _space(parameter)
    return MemRefType(_element(element), shape, **fields)


def _tile_fields(parameters: list[str]) -> dict[str, str]:
    """Read a tile type's fields from either spelling, under the keys of the long one."""
    fields: dict[str, str] = {}
    if "=" not in parameters[0] and len(parameters) > 1:
        shape, element = _shaped(parameters[1])
        if len(shape) != 2:
            raise InputError("a tile has two dimensions, as in <vec, 16x64xf32>")
        fields = {"loc": parameters[0], "dtype": element}
        fields.update(rows=str(shape[0] or 0), cols=str(shape[1] or 0))
        parameters = parameters[2:]
    for parameter in parameters:
        key, _, fields[key] = parameter.partition("=")
        if key not in _TILE_KEYS:
            hint = suggestion(key, _TILE_KEYS)
            raise InputError(f"a tile type has no field {quoted(key)}", hint=hint)
    if "valid" in fields:
        fields["v_row"], _, fields["v_col"] = fields["valid"].partition("x")
    for key in ("loc", "dtype", "rows", "cols"):
        if key not in fields:
            raise InputError(f"this tile type lacks its {key}")
    return fields


def _tile_word(key: str, text: str) -> str:
    words = _TILE_WORDS[key]
    by_spelling = {str(number): word for number, word in enumerate(words)}
    word = by_spelling.get(text, text.lower())
    if word not in words:
        raise InputError(f"{key} is one of {', '.join(words)}, not {quoted(text)}")
    return word


def _tile(_: str, parameters: list[str]) -> TileType:
    fields = _tile_fields(parameters)
    rows, cols = _integer(fields["rows"]), _integer(fields["cols"])
    if rows <= 0 or cols <= 0:
        raise InputError("a tile's rows and columns must be positive")
    valid_rows = _size(fields.get("v_row", str(rows)))
    valid_cols = _size(fields.get("v_col", str(cols)))
    if (valid_rows or 0) > rows or (valid_cols or 0) > cols:
        raise InputError(f"the valid shape is larger than the tile's {rows}x{cols}")
    layout: dict[str, Any] = {k: _tile_word(k, fields[k]) for k in _TILE_WORDS if k in fields}
    if "fractal" in fields:
        layout["fractal"] = _integer(fields["fractal"])
    layout["spelling"] = fields["dtype"]
    space, element = _space(fields["loc"]), _element(fields["dtype"])
    return TileType(space, element, rows, cols, valid_rows, valid_cols, **layout)


def _conv_tile(name: str, parameters: list[str]) -> TileType:
    """Read a feature map, such as `<mat, 1x2x4x4x16xf16, layout=#pto.conv_layout<nc1hwc0>>`."""
    if len(parameters) < 3:
        raise InputError(f"the type {name} is a buffer, a shape and a layout")
    shape, element = _shaped(parameters[1])
    if not any("nc1hwc0" in each for each in parameters[2:]) or shape[:1] != (1,):
        raise UnsupportedError(f"a {name} is supported only as one image in the layout nc1hwc0")
    sizes = tuple(size for size in shape[1:] if size)
    if len(sizes) != 4 or len(shape) != 5:
        raise InputError("the layout nc1hwc0 has five positive sizes")
    rows, cols = prod(sizes[:-1]), sizes[-1]
    return TileType(_space(parameters[0]), _element(element), rows, cols, rows, cols, image=sizes)


def _multi_tile(name: str, parameters: list[str]) -> Type:
    *tile, count = parameters
    if not tile or not count.startswith("count="):
        raise InputError(f"the type {name} is a tile type followed by count=N")
    if tile[0].startswith("!pto.tile_buf<"):
        tile = split_parameters(tile[0].partition("<")[2][:-1])
    slots = _integer(count.removeprefix("count="))
    if slots <= 0:
        raise InputError(f"the count of a {name} must be positive")
    return MultiTileType(_tile(name, tile), slots)


_READERS: Mapping[str, Callable[[str, list[str]], Type]] = {
    "pto.ptr": _pointer,
    "pto.comm_session_template": lambda name, engine: PointerType(U8, "gm"),
    "pto.tensor_view": _view,
    "pto.partition_tensor_view": _view,
    "pto.tile_view": _view,
    "pto.tile_buf": _tile,
    "pto.conv_tile_buf": _conv_tile,
    "pto.multi_tile_buf": _multi_tile,
    "pto.local_array": _array,
    "pto.vreg": _vector,
    "pto.vmi.vreg": _vector,
    "vector": _vector,
    "tensor": _array,
    "memref": _memref,
}
