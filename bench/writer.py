"""Writes `.pto` text for the benchmarks' kernels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

NZ = "blayout=col_major, slayout=row_major"
ZN = "blayout=row_major, slayout=col_major"
ZZ = "blayout=row_major, slayout=row_major"
NN = "blayout=col_major, slayout=col_major"
ACCUMULATOR = f"{NZ}, fractal=1024"
SIZES = {"f32": 4, "i32": 4, "f16": 2, "bf16": 2, "i16": 2}
"""Bytes an element; 1 for the rest."""

Shape = tuple[int, int]


class Value(NamedTuple):
    """An SSA value."""

    name: str
    type: str


class Function:
    """One function, a line at a time. Indices may be Python numbers or values."""

    def __init__(self, name: str, kind: str, **pointers: str) -> None:
        self.pointers = pointers
        self._head = name, kind
        self._constants: dict[tuple[float, str], Value] = {}
        self._lines: list[str] = []
        self._next_address: dict[str, int] = defaultdict(int)

    def line(self, text: str) -> None:
        """Add a statement."""
        self._lines.append(text)

    def value(self, text: str, type: str) -> Value:
        """Add a statement that has a result."""
        result = Value(f"%v{len(self._lines)}", type)
        self.line(f"{result.name} = {text}")
        return result

    def constant(self, number: float | Value, type: str = "index") -> Value:
        """A number as a value."""
        if isinstance(number, Value):
            return number
        return self._constants.setdefault((number, type), Value(f"%c{len(self._constants)}", type))

    def arith(self, operation: str, left: int | Value, right: int | Value) -> Value:
        """An operation on two indices."""
        return self.value(f"arith.{operation} {self._names([left, right])} : index", "index")

    def query(self, name: str) -> Value:
        """`pto.get_block_idx` and its like, as an index."""
        number = self.value(f"pto.get_{name}", "i64")
        return self.value(f"arith.index_cast {number.name} : i64 to index", "index")

    @contextmanager
    def loop(self, stop: int, step: int = 1) -> Iterator[Value]:
        """A loop from 0."""
        index = Value(f"%i{len(self._lines)}", "index")
        first, last, by = (self.constant(number).name for number in (0, stop, step))
        self.line(f"scf.for {index.name} = {first} to {last} step {by} {{")
        yield index
        self.line("}")

    def tile(self, space: str, shape: Shape, element: str, layout: str = "") -> Value:
        """A tile after the last one in its buffer."""
        address = self._next_address[space]
        self._next_address[space] += -(-shape[0] * shape[1] * SIZES.get(element, 1) // 512) * 512
        type = tile_type(space, shape, element, layout)
        start = self.constant(address, "i64").name
        return self.value(f"pto.alloc_tile addr = {start} : {type}", type)

    def aliases(self, space: str, element: str, *forms: tuple[Shape, str]) -> list[Value]:
        """Tiles of several shapes and layouts on the same bytes, with room for a spare row."""
        address, tiles = self._next_address[space], []
        for shape, layout in forms:
            self._next_address[space] = address
            tiles.append(self.tile(space, shape, element, layout))
        self._next_address[space] += 512
        return tiles

    def matrix(self, pointer: str, shape: Shape, *, by_column: bool = False) -> Value:
        """An argument as a whole matrix."""
        type = f"!pto.tensor_view<?x?x{self.pointers[pointer]}>"
        strides = self._names((1, shape[0]) if by_column else (shape[1], 1))
        layout = "{layout = #pto.layout<dn>} " if by_column else ""
        text = f"%{pointer}, shape = [{self._names(shape)}], strides = [{strides}] {layout}"
        return self.value(f"pto.make_tensor_view {text}: {type}", type)

    def part(self, matrix: Value, corner: Sequence[int | Value], shape: Shape) -> Value:
        """A rectangle of a matrix."""
        type = matrix.type.replace("tensor_view<?x?", "partition_tensor_view<{}x{}".format(*shape))
        text = f"{matrix.name}, offsets = [{self._names(corner)}], sizes = [{self._names(shape)}]"
        return self.value(f"pto.partition_view {text} : {matrix.type} -> {type}", type)

    def op(self, name: str, inputs: Sequence[int | Value], output: Value, extra: str = "") -> None:
        """A tile op."""
        types = ", ".join(self.constant(each).type for each in inputs)
        results = f"outs({output.name} : {output.type})"
        self.line(f"pto.{name} ins({self._names(inputs)} : {types}) {results} {extra}")

    def flag(self, verbs: str, source: str, target: str, event: int = 0) -> None:
        """`set`, `wait` or `set wait`."""
        for verb in verbs.split():
            self.line(f"pto.{verb}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]")

    def _names(self, values: Sequence[int | Value]) -> str:
        return ", ".join(self.constant(each).name for each in values)

    def __str__(self) -> str:
        name, kind = self._head
        parameters = ", ".join(f"%{key}: !pto.ptr<{type}>" for key, type in self.pointers.items())
        attributes = f"attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}}"
        constants = [
            f"{value.name} = arith.constant {number} : {type}"
            for (number, type), value in self._constants.items()
        ]
        head = f"func.func @{name}({parameters}) {attributes} {{"
        return "\n".join([head, *constants, *self._lines, "return", "}"])


def tile_type(space: str, shape: Shape, element: str, layout: str = "") -> str:
    """The type of a tile."""
    fields = [space, f"{shape[0]}x{shape[1]}x{element}", layout]
    return f"!pto.tile_buf<{', '.join(filter(None, fields))}>"


def module(target: str, *functions: Function) -> str:
    """The text of a file."""
    body = "\n".join(map(str, functions))
    return f'module attributes {{pto.target_arch = "{target}"}} {{\n{body}\n}}\n'
