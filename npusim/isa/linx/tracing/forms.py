"""What a scalar instruction reads and writes, found by translating it on its own."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from npusim.core.op import Site
from npusim.isa.linx.code import Code
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.access import PAIR
from npusim.isa.linx.encoding.forms import Instruction
from npusim.isa.linx.scalar import floating, integer
from npusim.isa.linx.scalar.source import Source
from npusim.isa.linx.scalar.statements import emit, emit_start
from npusim.isa.linx.scalar.translate import JUMPS, jump_statement
from npusim.isa.linx.tracing.variables import integer_format
from npusim.isa.numerics.formats import F16, F32, F64, FORMATS, I64, Format

_FLOATS = (F64, F32, F16, FORMATS["e4m3"])
_NEWEST = {names.PUSH_T: names.T_SOURCE, names.PUSH_U: names.U_SOURCE}
_COMPARISONS = ("feq", "fne", "flt", "fge")
_FRAMES = ("FENTRY", "FEXIT", "FRET.RA", "FRET.STK")
_POINTERS = {
    **dict.fromkeys(("load", "store", "dma"), ("left", "right")),
    **dict.fromkeys(("atomic", "cas", "lr", "sc", "dc", "qmt", "qpush", "qpop"), ("left",)),
    "MCOPY": ("left", "right", "third"),
    "MSET": ("left", "third"),
}
"""The fields that say where an instruction's memory lies, or how much there is."""
_MOVES = ("load", "store", "lr", "MCOPY", "dma", "MSET")
_SEES_MORE = ("qmt", "qpush", "qpop", "acrc", "lsrget", "ssrget", "ssrset", "ssrswap")
"""What these give does not follow from their registers and memory."""


class _Alone(Source):
    """The source of one instruction, whose registers are local variables."""

    def __init__(self, around: Source) -> None:
        super().__init__(around.generation)
        self.block_state = around.block_state
        self.sources: list[int] = []
        self.results: dict[str, int] = {}
        """The destination that each variable goes to, in order."""

    def read(self, register: int) -> str:
        if register == names.ZERO:
            return "(0)"
        if register not in self.sources and f"r{register}" not in self.results:
            self.sources.append(register)
        return f"r{register}"

    def write(self, register: int, expression: str, *, constant: bool = False) -> None:
        variable = f"r{register}" if register < names.T_SOURCE else f"pushed{len(self.lines)}"
        self.line(f"{variable} = {expression}")
        if register != names.ZERO:
            self.results[variable] = register


class Form:
    """The static side of a traced scalar instruction."""

    def __init__(self, instruction: Instruction, code: Code, around: Source) -> None:
        self.operation, self.fields = instruction.operation, instruction.fields
        self.site = Site(instruction.mnemonic, code.locate(instruction.pc))
        self._alone = alone = _Alone(around)
        if self.operation == "start":
            emit_start(alone, instruction)
        elif self.operation in JUMPS:
            jump_statement(alone, instruction)
        else:
            emit(alone, instruction)
        self.sources, self.results = alone.sources, _as_sources(list(alone.results.values()))
        """The registers that it reads and writes, each once. A result has the name that the next
        instruction would read it by."""
        self.pushes = [list(alone.results.values()).count(each) for each in _NEWEST]
        self.is_pure = self.operation not in _SEES_MORE
        self.loads, self.stores = self.is_pure and alone.loads > 0, alone.stores > 0
        self.is_float = self.operation in floating.EXPRESSIONS
        self.converts = self.is_float and "result_type" in self.fields
        self.is_minor = self.is_pure and not (self.is_float or self.loads or self.stores)
        """Whether it is integer arithmetic or control flow, which only some listeners need."""
        self.moves = self.operation in (*_MOVES, *_FRAMES)
        """Whether it copies between registers and memory, and perhaps updates a pointer."""
        updates = self.operation in _FRAMES or self.fields.get("update", PAIR) != PAIR
        stores_zero = self.operation == "store" and not self.fields["data"]
        self.is_move = (self.moves and not (updates or stores_zero)) or self._copies_register()
        self.source_format, self.result_format = self._formats()

    def _copies_register(self) -> bool:
        changes = any(self.fields.get(name) for name in ("imm", "shift", "modifier", "target"))
        one = bool(self.fields.get("left")) != bool(self.fields.get("right"))
        return self.operation in ("mov", "add", "or") and one and not changes

    def _formats(self) -> tuple[Format, Format]:
        if not self.is_float:
            return I64, I64
        kind, result = self.fields["type"], self.fields.get("result_type")
        source = _FLOATS[kind % len(_FLOATS)]
        if result is None:
            return source, I64 if self.operation in _COMPARISONS else source
        if self.operation in floating.FROM_INTEGER:
            source = integer_format(source.size, signed=self.operation == "scvtf")
        if self.operation in floating.TO_FLOAT:
            return source, _FLOATS[result]
        signed, width = divmod(result, len(_FLOATS))
        return source, integer_format(8 >> width, signed=bool(signed))

    @cached_property
    def pointers(self) -> set[int]:
        """Give the sources that only say where its other operands lie."""
        if self.operation == "acrc":
            return set(self.sources)
        if self.operation in _FRAMES:
            return {names.SP}
        pointing = _POINTERS.get(self.operation.partition(".")[0], ())
        fields = {
            name: self.fields.get(name) for name in ("left", "right", "third", "data", "data2")
        }
        others = {register for name, register in fields.items() if name not in pointing}
        return set(self.sources) - others

    @cached_property
    def function(self) -> Callable[..., tuple[int, ...]]:
        """Give the results for some sources, a float unit, `load`, `store`, `copy` and `fill`."""
        sources = "".join(f"r{register}, " for register in self.sources)
        lines = [
            f"def instruction({sources}fpu, load, store, copy, fill):",
            "    atomic_load, atomic_store = load, store",
            *self._alone.lines,
            f"    return ({''.join(f'{each}, ' for each in self._alone.results)})",
        ]
        pe = SimpleNamespace(reserve=lambda _: None, redeem=lambda _: True)
        scope: dict[str, Any] = {**integer.NAMES, **floating.NAMES, "pe": pe}
        exec("\n".join(lines), scope)
        return scope["instruction"]


class TracedSource(Source):
    """A block's source, with a call of `before` and of `after` around each instruction.

    Unless it `reports_all`, a minor instruction only hands its results to `unreported`.
    """

    def __init__(self, code: Code, forms: list[Form], *, reports_all: bool) -> None:
        super().__init__(code.generation)
        self._code, self._forms, self._reports_all = code, forms, reports_all

    def _value(self, register: int) -> str:
        if register < names.T_SOURCE:
            return f"r[{register}]"
        hand, back = divmod(register - names.T_SOURCE, names.QUEUE_DEPTH)
        queue = self._queues["tu"[hand]]
        return queue[back] if back < len(queue) else "0"

    def begin(self, instruction: Instruction) -> None:
        self._forms.append(form := Form(instruction, self._code, self))
        values = "".join(f"{self._value(register)}, " for register in form.sources)
        if self._reports_all or not form.is_minor:
            self.line(f"before(forms[{len(self._forms) - 1}], ({values}))")

    def end(self) -> None:
        form = self._forms[-1]
        values = "".join(f"{self._value(each)}, " for each in form.results)
        if self._reports_all or not form.is_minor:
            self.line(f"after(({values}))")
        elif values:
            self.line(f"unreported(forms[{len(self._forms) - 1}], ({values}))")


def _as_sources(results: list[int]) -> list[int]:
    return [
        _NEWEST[each] + results[index + 1 :].count(each) if each in _NEWEST else each
        for index, each in enumerate(results)
    ]
