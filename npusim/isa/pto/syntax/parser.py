"""One reader for every op of every dialect: results, name, operand tree, attributes, regions."""

from collections.abc import Sequence
from dataclasses import replace

from npusim.base.errors import InputError
from npusim.isa.pto.syntax import index_ops, value_ops
from npusim.isa.pto.syntax.attributes import AttributeReader, is_location, is_word
from npusim.isa.pto.syntax.blocks import join_blocks
from npusim.isa.pto.syntax.generic import normalise
from npusim.isa.pto.syntax.results import Signature
from npusim.isa.pto.syntax.scopes import Scopes
from npusim.isa.pto.syntax.structured import READERS
from npusim.isa.pto.syntax.tokens import END, Piece, Tokens
from npusim.isa.pto.syntax.tree import (
    JUMPS,
    PLAIN_REGIONS,
    TERMINATORS,
    VECTOR_SCOPES,
    Group,
    Item,
    Operation,
    Region,
    Value,
)
from npusim.isa.pto.syntax.type_reader import is_type
from npusim.isa.pto.syntax.types import Type

_SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}
_CLOSING = {"(": ")", "[": "]", "<<<": ">>>"}
_WITH_REGION = ("pto.section.", "pto.ctrl_state_guard", *VECTOR_SCOPES, *PLAIN_REGIONS)
_ENDINGS = (*TERMINATORS, *JUMPS)
MAX_RESULTS = 4096


def parse(text: str, path: str, pieces: Sequence[Piece] = ()) -> Operation:
    """Parse a text into its `builtin.module`. Loose functions are wrapped in one.

    If the text was joined from `pieces` of other files, locations point into those.
    """
    parser = Parser(Tokens(text, path, pieces))
    try:
        module = parser.file()
    except InputError:
        parser.scopes.check()  # An unknown name came first.
        raise
    if "pto.bridge." in text:
        from npusim.isa.pto.syntax.bridge import expand_bridges

        expand_bridges(module)
    return module


def _check_ending(region: Region, owner: str) -> None:
    for op in region.operations:
        if op.name == "func.return" and owner != "func.func":
            hint = "put the rest of the function under an scf.if"
            raise InputError(
                f"a function cannot return from inside {owner}", op.location, hint=hint
            )
        if op.name in _ENDINGS and op is not region.operations[-1]:
            raise InputError(f"{op.name} must be the last op of its block", op.location)


class Parser:
    """Reads ops. One ends where the next begins, so line breaks mean nothing."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.reader = AttributeReader(tokens)
        self.scopes = Scopes(tokens)

    def file(self) -> Operation:
        """Read the whole file: its ops, and the aliases before and after them."""
        tokens = self.tokens
        operations = []
        while tokens.peek() != END:
            if tokens.peek()[0] in "!#" and tokens.peek(1) == "=":
                self.reader.alias()
            else:
                operations.append(self.operation())
        self.scopes.check()
        if not operations:
            raise tokens.error("the file holds no module or function")
        if len(operations) == 1 and operations[0].name == "builtin.module":
            return operations[0]
        body, span = Region([], operations), (operations[0].span[0], operations[-1].span[1])
        return Operation("builtin.module", tokens.location(0), [], (), {}, [body], span=span)

    def operation(self) -> Operation:
        """Read one op, and make its results visible."""
        tokens = self.tokens
        first = tokens.index
        names = self._result_names() if tokens.peek()[0] == "%" else []
        word = tokens.peek()
        if not self._is_op_name(word):
            raise tokens.unexpected("an op, such as pto.tadd")
        op = Operation(_SHORT_NAMES.get(word, word), tokens.location(tokens.index), [], (), {}, [])
        tokens.index += 1
        if word[0] == '"':
            types = self._generic(op)
        elif op.name in READERS:
            types = READERS[op.name](self, op)
        else:
            types = self.custom(op, len(names))
        if op.name in value_ops.NAMES:
            value_ops.respell(op, types)
        elif op.name.startswith("index."):
            types = index_ops.respell(op, types)
        if origin := self.reader.origin():
            op.location = replace(op.location, origin=origin)
        op.span = tokens.span(first)
        if names and len(names) != len(types):
            message = f"this op names {len(names)} result(s) but gives {len(types)} result type(s)"
            raise InputError(message, op.location)
        for name, type in zip(names or ["%_"] * len(types), types, strict=True):
            value = Value(name, type, op.location, op)
            op.results.append(
                self.scopes.define(name.removesuffix("#0"), value) if names else value
            )
        return op

    def region(self, owner: str, arguments: Sequence[Value] = ()) -> Region:
        """Read `{ ops }`, whose arguments are either given or listed after a block label."""
        tokens = self.tokens
        opening = tokens.index
        tokens.expect("{")
        labelled: dict[str, Region] = {}
        with tokens.nested(), self.scopes.region(owner):
            entry = last = self._block(owner, arguments, opening)
            while not tokens.accept("}"):
                self._require_ending(last)
                label = tokens.peek()
                if label in labelled:
                    raise tokens.error(f"the block {label} is defined twice")
                self.scopes.next_block()
                labelled[label] = last = self._block(owner, (), opening)
        if not labelled and not (entry.operations and entry.operations[-1].name in JUMPS):
            return entry
        self._require_ending(last)
        return join_blocks(entry, labelled)

    def _block(self, owner: str, arguments: Sequence[Value], opening: int) -> Region:
        """Read any label, and the ops up to the next label or the end of the region."""
        tokens = self.tokens
        block = Region(list(arguments), [])
        if tokens.peek()[0] == "^":
            tokens.take()
            block.arguments += self.arguments() if tokens.accept("(") else []
            tokens.expect(":")
        block.arguments = [self.scopes.define(each.name, each) for each in block.arguments]
        while tokens.peek()[0] not in "}^":
            if tokens.peek() == END:
                raise tokens.error("this '{' is never closed", opening)
            block.operations.append(self.operation())
        _check_ending(block, owner)
        return block

    def _require_ending(self, block: Region) -> None:
        if not block.operations or block.operations[-1].name not in _ENDINGS:
            message = "each of several blocks must end with a branch, a return or a yield"
            raise self.tokens.error(message, self.tokens.index - 1)

    def label(self) -> str:
        """Read a block's label, `^name`."""
        if self.tokens.peek()[0] != "^":
            raise self.tokens.unexpected("the label of a block, such as ^bb1")
        return self.tokens.take()

    def arguments(self) -> list[Value]:
        """Read `%name: type, ...)`, the arguments after an opening parenthesis."""
        found = []
        for _ in self.tokens.separated(")"):
            index = self.new_name()
            self.tokens.expect(":")
            type = self.reader.type()
            self.reader.optional_dictionary()
            location = replace(self.tokens.location(index), origin=self.reader.origin())
            found.append(Value(self.tokens.all[index], type, location))
        return found

    def values(self, closing: str) -> tuple[Value, ...]:
        """Read `%a, %b)`, a list of values up to a closing bracket."""
        return tuple(self.scopes.use() for _ in self.tokens.separated(closing))

    def new_name(self) -> int:
        """Move past a name that is being defined, and return its token's index."""
        name = self.tokens.peek()
        if name[0] != "%" or len(name) == 1 or "#" in name:
            raise self.tokens.unexpected("a name, such as %x")
        self.tokens.index += 1
        return self.tokens.index - 1

    def custom(self, op: Operation, results: int = 1) -> list[Type]:
        """Read the rest of an op in custom syntax, and return the types of its results."""
        tokens = self.tokens
        items = list(op.items)
        signature: Signature | None = None
        while not self._at_end_of_op():
            token = tokens.all[tokens.index]
            if token == ",":
                tokens.index += 1
            elif token == "{" and self._at_region(op):
                op.regions.append(self.region(op.name))
            elif token in (":", "->") or (token == "to" and signature):
                tokens.index += 1
                signature = signature or Signature()
                if token != ":":
                    signature.arrow = len(signature.types)
                self._first_type(signature)
            elif signature is None:
                self._item(op, items)
            else:
                self._signature_item(op, items, signature)
        op.items = tuple(items)
        if op.name == "pto.simt_launch" and items:
            op.attributes["callee"] = str(items[0])
        return (signature or Signature()).results(op, results)

    def _first_type(self, signature: Signature) -> None:
        if self.tokens.peek() == "(":
            signature.types += self.reader.types()
        else:
            signature.types.append(self.reader.type())

    def _signature_item(self, op: Operation, items: list[Item], signature: Signature) -> None:
        """Read one item of a type list.

        Type lists repeat the keywords of clauses, and only a clause that holds values is an
        operand.
        """
        token = self.tokens.peek()
        if is_type(token) or (token[0] == "<" and token[-1] == ">"):
            signature.types.append(self.reader.type())
            return
        found: list[Item] = []
        self._item(op, found)
        if Group(None, tuple(found)).values:
            items += found

    def _item(self, op: Operation, items: list[Item]) -> None:
        """Read one operand or clause. Attributes go to the op, and types are dropped."""
        tokens = self.tokens
        token = tokens.all[tokens.index]
        if token[0] == "%":
            items.append(self.scopes.use())
        elif token in _CLOSING:
            items.append(self.group(op, "dims" if token == "<<<" else None))
        elif token == "{":
            op.attributes.update(self.reader.optional_dictionary())
        elif is_type(token):
            self.reader.type()
        elif is_word(token) and self._at_clause():
            items.append(self._clause(op))
        else:
            items.append(self._word())

    def _word(self) -> Item:
        word = self.reader.literal()
        if isinstance(word, dict):
            return Group(None, tuple(Group(key, (str(word[key]),)) for key in word))
        return word if isinstance(word, str | int | float) else str(word)

    def _at_clause(self) -> bool:
        after = self.tokens.peek(1)
        return after in ("(", "[", "=") or (after == ":" and self.tokens.peek(2) == "[")

    def _clause(self, op: Operation) -> Group:
        """Read `key(...)`, `key [...]`, `key: [...]`, `key = [...]` or `key = operand`."""
        tokens = self.tokens
        keyword = tokens.take()
        if tokens.peek() in ("=", ":"):
            tokens.take()
        if tokens.peek() in _CLOSING:
            return self.group(op, keyword)
        if tokens.peek()[0] == "%":
            return Group(keyword, (self.scopes.use(),))
        return Group(keyword, (self._word(),))

    def group(self, op: Operation, keyword: str | None) -> Group:
        """Read operands in brackets. Attributes go to the op, and types are dropped."""
        tokens = self.tokens
        closing = _CLOSING[tokens.take()]
        items: list[Item] = []
        with tokens.nested():
            while (token := tokens.all[tokens.index]) != closing:
                if token == ",":
                    tokens.index += 1
                elif token[0] == "%":
                    items.append(self.scopes.use())
                elif is_type(token):
                    self.reader.type()
                elif token == ":":
                    tokens.index += 1
                    self.reader.type()
                elif token in ("}", ")", "]", "=", END) or self._is_op_name(token):
                    raise tokens.unexpected(repr(closing))
                else:
                    self._item(op, items)
        tokens.index += 1
        return Group(keyword, tuple(items))

    def _generic(self, op: Operation) -> list[Type]:
        """Read an op in generic syntax, and return the types of its results.

        The form is `"name"(operands) <{properties}> (regions) {attributes} : (types) -> types`.
        """
        tokens = self.tokens
        op.name = op.name.strip('"')
        tokens.expect("(")
        op.items = self.values(")")
        if tokens.accept("["):
            op.attributes["successors"] = [self.label() for _ in tokens.separated("]")]
        if tokens.peek()[0] == "<" and tokens.peek()[-1] == "{":
            tokens.take()
            op.attributes.update(self.reader.entries())
            tokens.expect(">")
        if tokens.accept("("):
            op.regions = [self.region(op.name) for _ in tokens.separated(")")]
        op.attributes.update(self.reader.optional_dictionary())
        tokens.expect(":")
        _, types = self.reader.function_type()
        normalise(op)
        return types

    def _result_names(self) -> list[str]:
        tokens = self.tokens
        if tokens.peek(1) == "=":  # By far the commonest form.
            name = tokens.all[self.new_name()]
            tokens.index += 1
            return [name]
        names: list[str] = []
        for _ in tokens.separated("="):
            name = tokens.all[self.new_name()]
            if not tokens.accept(":"):
                names.append(name)
                continue
            count = self.reader.literal()
            if not isinstance(count, int) or not 0 < count <= MAX_RESULTS - len(names):
                raise tokens.error(f"an op has from 1 to {MAX_RESULTS} results", tokens.index - 1)
            names += [f"{name}#{number}" for number in range(count)]
        return names

    def _is_op_name(self, token: str) -> bool:
        if token[0] == '"':
            return "." in token and self.tokens.peek(1) == "("
        return token in _SHORT_NAMES or ("." in token and is_word(token))

    def _at_end_of_op(self) -> bool:
        every, index = self.tokens.all, self.tokens.index
        token = every[index]
        if token[0] == "%":
            return every[index - 1] != "," and self._at_results()
        if token in (",", ":"):
            return False
        if token[0] in "!#":
            return every[index + 1] == "="
        return token[0] in "}^\n" or self._is_op_name(token) or is_location(token)

    def _at_results(self) -> bool:
        every, index = self.tokens.all, self.tokens.index
        while every[index][0] == "%":
            index += 3 if every[index + 1] == ":" and every[index + 2].isdigit() else 1
            if every[index] != ",":
                break
            index += 1
        return every[index] == "="

    def _at_region(self, op: Operation) -> bool:
        """Whether the brace that comes next opens a region, rather than attributes."""
        first, second = self.tokens.peek(1), self.tokens.peek(2)
        if first[0] in "%^":
            return True
        if op.name.startswith(_WITH_REGION) and not op.regions:
            return second != "=" or first == "}"
        return "." in first and second not in ("=", ",", "}")
