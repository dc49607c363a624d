"""The parts of MLIR text that hold no SSA value: types, attributes, aliases and `loc(...)`."""

import re
from typing import Any

import numpy as np

from npusim.base.errors import Error, InputError
from npusim.isa.numerics.convert import scalar
from npusim.isa.numerics.formats import Format
from npusim.isa.pto.syntax.tokens import Tokens, quoted
from npusim.isa.pto.syntax.type_reader import expand, is_type, read_type, split_parameters
from npusim.isa.pto.syntax.types import OtherType, Type

_LONGEST_NUMBER = 400
_MAX_LOCATION_ALIASES = 16
_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(r"(\+|-[ \t]*)?(0[xX][0-9a-fA-F]+|\d+(\.\d*)?([eE][-+]?\d+)?|inf)", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t"}
_HEX_ELEMENTS = re.compile(r'"0x((?:[0-9a-fA-F]{2})*+)"')
_FILE_POSITION = re.compile(r'"([^"]*+)"\s*:\s*(\d+)(?:\s*:\s*(\d+))?')
_LOCATION_PART = re.compile(r'"([^"]*+)"|(#[\w$.]+)')


def is_number(token: str) -> bool:
    """Whether a token is a number."""
    return _NUMBER.fullmatch(token) is not None


def is_location(token: str) -> bool:
    """Whether a token is a `loc(...)`."""
    return token[-1] == ")" and token.startswith("loc")


def is_word(token: str) -> bool:
    """Whether a token is a bare word, such as a keyword or the name of an op."""
    return (token[0].isalpha() or token[0] == "_") and token[-1] not in ">)" and token.isascii()


def _number(text: str) -> int | float:
    if len(text) > _LONGEST_NUMBER or not is_number(text):
        raise InputError(f"{quoted(text)} is not a number that fits any type")
    text = "".join(text.split())
    if "x" in text.lower():
        return int(text, 16)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _typed(text: str, type: Type | None) -> Any:
    """Convert a literal of a known type. In a float type, a hexadecimal number gives the bits."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    number = _number(text)
    if not isinstance(type, Format) or type.kind != "float":
        return number
    if "x" not in text.lower():
        return float("".join(text.split()))
    if not 0 <= number < 1 << type.bits:
        raise InputError(f"{quoted(text)} does not fit in the {type.bits} bits of {type}")
    return scalar(np.array(number, type.raw).view(type.dtype), type)


def _unescaped(text: str) -> str:
    """Resolve a string's escapes, each of which stands for one byte of its UTF-8."""

    def byte(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        return bytes([int(code, 16)]) if len(code) == 2 else _ESCAPED.get(code, code)

    return _ESCAPE.sub(byte, text.encode(errors="replace")).decode(errors="replace")


class AttributeReader:
    """Reads types and attributes at a cursor, and remembers the file's aliases."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self._types: dict[str, Type] = {}
        self._spellings: dict[str, str] = {}
        self._aliases: dict[str, Any] = {}
        self._locations: dict[str, str] | None = None

    def type(self) -> Type:
        """Read the next token as a type."""
        tokens = self.tokens
        token = tokens.all[tokens.index]
        if token not in self._types:
            if not is_type(token) and not (token[0] == "<" and token[-1] == ">"):
                raise tokens.unexpected("a type")
            try:
                self._types[token] = read_type(token, self._spellings)
            except Error as error:
                raise error.at(tokens.location(tokens.index)) from None
        tokens.index += 1
        return self._types[token]

    def types(self) -> list[Type]:
        """Read one type, or a list in parentheses whose items may have attributes."""
        if not self.tokens.accept("("):
            return [self.type()]
        found = []
        for _ in self.tokens.separated(")"):
            found.append(self.type())
            self.optional_dictionary()
        return found

    def function_type(self) -> tuple[list[Type], list[Type]]:
        """Read `(inputs) -> results`."""
        inputs = self.types()
        self.tokens.expect("->")
        return inputs, self.types()

    def alias(self) -> None:
        """Read and remember `!name = type` or `#name = attribute`."""
        tokens = self.tokens
        name = tokens.take()
        tokens.expect("=")
        start = tokens.index
        self._aliases[name] = self.attribute()
        if tokens.index == start + 1 and not is_location(tokens.all[start]):
            try:
                self._spellings[name] = expand(tokens.all[start], self._spellings)
            except Error as error:
                raise error.at(tokens.location(start)) from None

    def optional_dictionary(self) -> dict[str, Any]:
        """Read a dictionary of attributes if one comes next, or else return an empty one."""
        return self.entries() if self.tokens.accept("{") else {}

    def entries(self) -> dict[str, Any]:
        """Read the rest of a dictionary, after its opening brace."""
        tokens = self.tokens
        found = {}
        for _ in tokens.separated("}"):
            if not is_word(tokens.peek()) and tokens.peek()[0] != '"':
                raise tokens.unexpected("the name of an attribute")
            key = self.literal()
            found[key] = self.attribute() if tokens.accept("=") else True
        return found

    def attribute(self) -> Any:
        """Read any attribute, and drop the type that may follow it."""
        return self.typed_attribute()[0]

    def typed_attribute(self) -> tuple[Any, Type | None]:
        """Read any attribute, and the type that may follow it."""
        tokens = self.tokens
        start, token = tokens.index, tokens.peek()
        if tokens.accept("{"):
            return self.entries(), None
        if tokens.accept("["):
            return [self.attribute() for _ in tokens.separated("]")], None
        if token == "(":
            inputs, results = self.function_type()
            return OtherType("function", (*inputs, "->", *results)), None
        if is_type(token):
            return self.type(), None
        if token == "distinct" and tokens.peek(1) == "[":
            tokens.take()
            self.attribute()  # Its number only tells it from others with the same contents.
            return self.literal(), None
        if not is_number(token) and not (token.startswith(("dense", "array")) and "<" in token):
            value = self.literal()
            return value, self.type() if tokens.accept(":") else None
        tokens.take()
        type = self.type() if tokens.accept(":") else None
        try:
            return _typed(token, type) if is_number(token) else _elements(token, type), type
        except Error as error:
            raise error.at(tokens.location(start)) from None

    def literal(self) -> Any:
        """Read the next token as a word, a number, or the fields of `#name<key = word, ...>`."""
        tokens = self.tokens
        token = tokens.peek()
        try:
            value = self._literal(token)
        except Error as error:
            raise error.at(tokens.location(tokens.index)) from None
        tokens.index += 1
        return value

    def _literal(self, token: str) -> Any:
        if token.startswith(('"', '@"')):
            mark, _, body = token.partition('"')
            if not body.endswith('"'):
                raise InputError("this string does not end on its line")
            return mark + _unescaped(body[:-1])
        if token[-1] == ">" and "<" in token:
            return _bracketed_word(token)
        if token[0] == "#" and "." not in token:
            if token not in self._aliases:
                raise InputError(f"the alias {quoted(token)} is not defined")
            return self._aliases[token]
        if is_number(token):
            return _number(token)
        if is_word(token) or is_location(token) or (token[0] in "@#" and len(token) > 1):
            return _BOOLEANS.get(token, token)
        raise InputError(f"expected an operand or an attribute, but found {quoted(token)}")

    def origin(self) -> str | None:
        """Read a `loc(...)` if one comes next, and return its file position or else its name."""
        if not is_location(self.tokens.peek()):
            return None
        pending = [self.tokens.take()]
        name = None
        for _ in range(_MAX_LOCATION_ALIASES):
            if not pending:
                break
            text = pending.pop(0)
            if position := _FILE_POSITION.search(text):
                return ":".join(filter(None, position.groups()))
            for string, alias in _LOCATION_PART.findall(text):
                name = name or string
                pending.append(self._location_aliases().get(alias, ""))
        return name or None

    def _location_aliases(self) -> dict[str, str]:
        """Find the aliases of locations in the whole file, since they usually follow their uses."""
        if self._locations is None:
            every = self.tokens.all
            definitions = zip(every, every[1:], every[2:], strict=False)
            self._locations = {
                name: text for name, sign, text in definitions if sign == "=" and is_location(text)
            }
        return self._locations


def _bracketed_word(token: str) -> str | dict[str, str]:
    """Extract the word of `<W>`, `#pto.kind<W>` or `#pto<kind W>`, or the fields of `#x<a = W>`."""
    name, _, body = token[:-1].partition("<")
    if name.strip() in ("#pto", "#index"):
        body = "".join(body.split(maxsplit=1)[1:]) or body
    if "=" not in body:
        return body.strip().strip('"')
    fields = (part.partition("=") for part in split_parameters(body))
    return {key.strip(): word.strip() for key, _, word in fields}


def _elements(token: str, type: Type | None) -> Any:
    """Convert `array<i32: 1, 2>` and `dense<[1, 2]>` to lists, and `dense<1>` to its element."""
    name, _, body = token[:-1].partition("<")
    element = getattr(type, "element", None)
    if name.strip() == "array":
        body = body.partition(":")[2]
    elif (digits := _HEX_ELEMENTS.fullmatch(body.strip())) and element:
        return _from_bytes(bytes.fromhex(digits[1]), element)
    elif "[" not in body:
        return _typed(body.strip(), element)
    return [_typed(text, element) for text in re.findall(r"[^\s,\[\]]+", body)]


def _from_bytes(data: bytes, element: Format) -> Any:
    """Convert the bytes of `dense<"0x...">` to a list, or to its element if there is only one."""
    if not data or len(data) % element.size or element.bits == 1:
        raise InputError(f"these {len(data)} bytes are not a whole number of {element} elements")
    values = [scalar(np.asarray(each), element) for each in np.frombuffer(data, element.dtype)]
    return values[0] if len(values) == 1 else values
