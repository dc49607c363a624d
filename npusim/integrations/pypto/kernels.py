"""The `.pto` kernels of a build folder, and the arguments that their C++ wrappers would pass."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from npusim.base.errors import InputError, KernelError, UnsupportedError
from npusim.base.location import Location
from npusim.base.text import is_file, plural, read_text
from npusim.core.options import Options
from npusim.integrations.card import Card, Compiled
from npusim.integrations.pypto.manifest import KernelEntry
from npusim.integrations.pypto.requests import Submission
from npusim.integrations.pypto.tensors import from_bits
from npusim.isa.program import Parameter
from npusim.machines import Machine
from npusim.memory.host import PerBlock

if TYPE_CHECKING:
    from npusim.isa.pto.program import PtoProgram

_FUNCTION = re.compile(r"func\.func\s+@(\w+)\s*\([^{]*(?:\{[^}]*?kernel_kind<(\w+)>)?")
_ARCHITECTURE = re.compile(r'pto\.target_arch\s*=\s*"a5"', re.IGNORECASE)
_PLACED_TILE = re.compile(r"alloc_tile\s+addr\b")
_UNPACKED = re.compile(r"(\w+) = reinterpret_cast<[^>;]*>\(args\[(\d+)\]\)")
_EXTENT = re.compile(r"// Extract dynamic dim.*\s+int64_t \w+ = ([^;]{1,400});")
_SHAPE = re.compile(r"static_cast<int64_t>\((\w+)->shapes\[(\d)\]\)")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}
_IDENTITY = "%__pypto_spmd_"


class Unit(NamedTuple):
    """What one task runs: a function, or the cube and the vector function of a mixed kernel."""

    name: str
    compiled: Compiled
    entry: str | tuple[str, str]
    parameters: list[Parameter]
    extents: list[ast.expr]
    """How the wrapper works out each dynamic extent. `(2, 1)` is axis 1 of the third tensor."""
    pipe_buffers: Mapping[int, int]
    """The bytes that a block needs of each tensor that holds the slots of pipes, by position."""
    prefetches: bool
    """Whether it takes an SDMA workspace. It gets an empty one, which drops each prefetch."""
    runs_twice: bool
    """Whether it has no cube code, and each block runs on both vector cores."""

    def arguments(self, task: Submission) -> list[Any]:
        """List a task's tensors, its scalars and the dynamic extents, as the kernel takes them."""
        views = [operand.view for operand in task.operands]
        stated = [each for each in self.parameters if not each.name.startswith(_IDENTITY)]
        count = len(views) + len(task.scalars) + len(self.extents) + self.prefetches
        if count != len(stated):
            message = f"{self.name} takes {plural(len(stated), 'argument')}, and is given {count}"
            hint = "if it has dynamic extents, the folder needs its wrapper in kernels/"
            raise InputError(message, hint=hint if count < len(stated) else None)
        args: list[Any] = [view.from_start() for view in views]
        for bits, parameter in zip(task.scalars, stated[len(views) :], strict=False):
            args.append(from_bits(bits, parameter.element) if parameter.element else bits)
        try:
            args += [_evaluate(each, [view.shape for view in views]) for each in self.extents]
        except (LookupError, ValueError, ZeroDivisionError):
            raise InputError(f"the wrapper of {self.name} does not fit the task") from None
        args += [np.zeros(1, np.int8)] if self.prefetches else []
        return args + self._identities(task.blocks) if self.runs_twice else args

    def _identities(self, blocks: int) -> list[Any]:
        """Tell each of twice the blocks which block it is part of, and which vector core it is."""
        cores = range(2 * blocks)
        values = {
            "block_idx": PerBlock([core // 2 for core in cores]),
            "block_num": blocks,
            "subblock_idx": PerBlock([core % 2 for core in cores]),
        }
        names = (each.name.removeprefix(_IDENTITY) for each in self.parameters)
        return [values[name] for name in names if name in values]


def _evaluate(node: ast.expr, shapes: Sequence[Sequence[int]]) -> int:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Tuple([ast.Constant(int(tensor)), ast.Constant(int(axis))]):
            return shapes[tensor][axis]
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate(operand, shapes)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_evaluate(left, shapes), _evaluate(right, shapes))
    raise ValueError


class Kernels:
    """Finds each kernel's file, and loads it when a task first needs it."""

    def __init__(self, folder: Path, entries: Mapping[int, KernelEntry], card: Card) -> None:
        self._folder = folder
        self._entries = entries
        self._card = card
        paths = sorted(folder.glob("ptoas/*.pto")) or sorted(folder.glob("kernels/**/*.pto"))
        self._texts = {path: read_text(path) for path in paths}
        self._kinds = {path: dict(_FUNCTION.findall(text)) for path, text in self._texts.items()}
        self._units: dict[tuple[tuple[int, ...], int, bool], Unit] = {}
        for entry in entries.values():
            if entry.external:
                raise _written_in_cpp(entry.name, entry.external)

    @property
    def target(self) -> str:
        """The preset that the kernels are compiled for."""
        return "a5" if any(map(_ARCHITECTURE.search, self._texts.values())) else "a3"

    def unit(self, ids: tuple[int, ...], machine: Machine, *, adds_sync: bool) -> Unit:
        """Load what the ids for a cube core and two vector cores stand for."""
        key = ids, id(machine), adds_sync  # The unit's kernel keeps its machine alive.
        if key not in self._units:
            self._units[key] = self._load(ids, machine, adds_sync)
        return self._units[key]

    def _load(self, ids: tuple[int, ...], machine: Machine, adds_sync: bool) -> Unit:
        cube, *vectors = ids
        if min(vectors) >= 0 and vectors[0] != vectors[1]:
            raise UnsupportedError("a task runs different kernels on its two vector cores")
        pairs = (("cube", cube), ("vector", max(vectors)))
        entries = [self._entry(number, kind) for kind, number in pairs if number >= 0]
        path, names = self._find(entries)
        text = self._texts[path]
        level = "level2" if "alloc_tile" in text and not _PLACED_TILE.search(text) else "level3"
        flags = [f"--pto-level={level}", "--pto-arch", "a5" if machine.is_a5 else "a3"]
        flags += ["--enable-insert-sync"] if adds_sync else []
        is_lowered = self._card.ptoas and (adds_sync or level == "level2")  # with other lines
        called = path.with_suffix(".synced.pto") if is_lowered else path
        compiled = self._card.compile(text, str(called), machine, flags)
        entry = names[0] if len(names) == 1 else (names[0], names[1])
        program, options = cast("PtoProgram", compiled.kernel.program), Options(entry=entry)
        parameters, pipes = program.parameters(options), program.pipe_buffers(options)
        name = names[0] if len(names) == 1 else path.stem
        extents = self._extents(names[0], entries[0].kind)
        prefetches, runs_twice = bool(program.sdma_uses(options)), cube < 0 <= min(vectors)
        return Unit(name, compiled, entry, parameters, extents, pipes, prefetches, runs_twice)

    def _entry(self, number: int, kind: str) -> KernelEntry:
        if (entry := self._entries.get(number)) is None:
            raise KernelError(f"the program has no kernel with the id {number}")
        if entry.kind != kind:
            raise KernelError(f"{entry.name} is a {entry.kind} kernel, and is put on a {kind} core")
        return entry

    def _find(self, entries: Sequence[KernelEntry]) -> tuple[Path, list[str]]:
        """Find the file with all the functions. Others may hold copies of them, as peers."""
        for path in sorted(self._kinds, key=lambda path: path.stem != entries[0].name):
            kinds = self._kinds[path]
            by_kind = {kind: name for name, kind in kinds.items()}
            names = [
                each.name
                if each.name in kinds
                else path.stem == each.name and by_kind.get(each.kind)
                for each in entries
            ]
            if all(names):
                return path, list(map(str, names))
        name = entries[0].name
        if is_file(source := self._wrapper(name, entries[0].kind)):
            raise _written_in_cpp(name, str(source))
        listed = " and ".join(each.name for each in entries)
        raise InputError(f"no .pto file under {self._folder} holds {listed}")

    def _wrapper(self, name: str, kind: str) -> Path:
        return self._folder / "kernels" / ("aic" if kind == "cube" else "aiv") / f"{name}.cpp"

    def _extents(self, name: str, kind: str) -> list[ast.expr]:
        path = self._wrapper(name, kind)
        text = read_text(path).rpartition(" kernel_entry(")[2] if is_file(path) else ""
        positions = dict(_UNPACKED.findall(text))
        try:
            formulas = [
                _SHAPE.sub(lambda use: f"({positions[use[1]]}, {use[2]})", formula)
                for formula in _EXTENT.findall(text)
            ]
            return [ast.parse(f"({formula})", mode="eval").body for formula in formulas]
        except (KeyError, SyntaxError):
            message = "cannot tell how this wrapper works out a dynamic extent"
            raise UnsupportedError(message, Location(path=str(path))) from None


def _written_in_cpp(name: str, source: str) -> UnsupportedError:
    message = f"the kernel {name} exists only as C++, in {source}"
    return UnsupportedError(message, hint="npusim runs the .pto that PyPTO makes of Python kernels")
