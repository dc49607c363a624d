"""Rebuilds the whole module as it stood after each pass, from the sections of a dump.

A pass that runs on functions, or on the modules inside a container, prints only what it ran on.
MLIR also takes one function through several passes before it starts on the next, or takes several
at once on threads. So the sections are first given their place in the module, and then regrouped,
so that each stage has every function after the same pass.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from npusim.base.errors import InputError, LimitError
from npusim.base.location import Location
from npusim.base.text import decode, read_bytes
from npusim.isa.pto.syntax.dump import Key, Section, Unit, sections
from npusim.isa.pto.syntax.tokens import Piece

MAX_DUMP_BYTES = 512 << 20
MAX_STAGES = 10_000
MAX_REBUILT_BYTES = 1 << 30
"""The size of all stages together, each as a whole module. A bisect's time grows with it."""
BEFORE = "the pass before "
"""How the name of a stage starts if it shows a pass's input."""
_SUFFIXES = (".pto", ".mlir")
_NUMBERS = re.compile(r"(?:\d{1,9}[_.-])*")
_WORD = re.compile(r"(?<![%\w.])[A-Za-z_][\w.]*")


class StageText(NamedTuple):
    """The whole module after one pass."""

    section: Section
    """The first section that the pass printed."""
    pieces: Sequence[Piece]
    problem: str | None = None
    """Why the text does not show what the pass did."""

    @property
    def name(self) -> str:
        """The pass that left the module so."""
        return _label(self.section)

    @property
    def text(self) -> str:
        """The pieces, joined."""
        return "\n".join(piece.text for piece in self.pieces)


class _Placed(NamedTuple):
    section: Section
    keys: tuple[Key, ...]
    """The way from the top module to what the section shows."""


_Step = list[_Placed]


class Dump:
    """A compiler's dump, or a folder of stages."""

    def __init__(self, path: Path) -> None:
        self.files = _files(path) if path.is_dir() else [path]
        found = map(_of_file, self.files) if path.is_dir() else [sections(_read(path), str(path))]
        self._sections = [section for each in found for section in each]
        if not self._sections:
            hint = "save what `ptoas --mlir-print-ir-after-all` writes to standard error"
            what = "no .pto or .mlir file" if path.is_dir() else "no line with 'IR Dump After'"
            raise InputError(f"{path} has {what}", hint=hint)
        self._steps = _aligned(list(_placed(self._sections)), 0)
        if len(self._steps) > MAX_STAGES:
            raise LimitError(f"{path} has more stages than the limit of {MAX_STAGES}")
        self._check_rebuilt_size(path)
        self.names = [_label(step[0].section) for step in self._steps]

    def _check_rebuilt_size(self, path: Path) -> None:
        """Refuse many passes that each print a small part of a large module."""
        printed = sum(len(section.body.text) for section in self._sections)
        if printed * len(self._steps) <= MAX_REBUILT_BYTES:
            return
        sizes = (sum(len(piece.text) for piece in stage.pieces) for stage in self.stages())
        if any(total > MAX_REBUILT_BYTES for total in accumulate(sizes)):
            limit = f"the limit of {MAX_REBUILT_BYTES >> 30} GiB"
            message = f"the stages of {path}, each as a whole module, are larger than {limit}"
            raise LimitError(message, hint="compile the kernel in a module of its own")

    def stages(self) -> Iterator[StageText]:
        """Yield the stages in order. Each is put together only when it is asked for."""
        return _replayed(self._sections, self._steps)


def whole_file(path: Path, name: str) -> StageText:
    """Read a file that holds one module as a stage."""
    section = _headless(_read(path), path, name)
    return StageText(section, [section.body])


def _read(path: Path) -> str:
    return decode(read_bytes(path, MAX_DUMP_BYTES))


def _label(section: Section) -> str:
    return f"{BEFORE}{section.name}" if section.is_before else section.name


def _headless(text: str, path: Path, name: str) -> Section:
    return Section(name, Location(path=str(path)), Piece(text, str(path), 1))


def _files(folder: Path) -> list[Path]:
    """List the files of a folder, or of MLIR's `--mlir-print-ir-tree-dir`, in their order."""
    files = [file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES]
    files = [file for file in files if file.is_file() and not file.name.startswith(".")]
    if sum(file.stat().st_size for file in files) > MAX_DUMP_BYTES:
        raise LimitError(f"{folder} is larger than the limit of {MAX_DUMP_BYTES >> 20} MiB")
    numbered = Counter((file.parent, _numbers(file)) for file in files if _is_in_tree(file))
    if max(numbered.values(), default=0) > 1:
        message = f"several pipelines have numbered their stages from 0 in {folder}"
        raise InputError(message, hint="their order is lost; save the dump as one file instead")
    return sorted(files, key=_order)


def _of_file(file: Path) -> list[Section]:
    text, name = _read(file), _NUMBERS.sub("", file.stem, count=1) or file.stem
    return list(sections(text, str(file))) or [_headless(text, file, name)]


def _is_in_tree(file: Path) -> bool:
    return file.parent.name.startswith(("builtin_module_", "func_func_"))


def _numbers(file: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", _NUMBERS.findall(file.name)[0])))


def _order(file: Path) -> tuple[tuple[int, ...], str]:
    """Sort a tree by the counters that start its names, and other files as people number them."""
    natural = re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.as_posix().lower())
    return _numbers(file) if _is_in_tree(file) else (), natural


def _content(section: Section) -> tuple[Unit | None, dict[str, Piece]]:
    """Read a section. A file without a header is a whole module, and the parser judges it all."""
    if section.location.line is None:
        return Unit(None, {0: section.body}), {}
    return section.read()


def _first_module(found: Sequence[Section]) -> Unit:
    """Make the module that the first passes ran in, which only a later section may show.

    If that has more functions of a name than the first pass printed, or none of them, its own pass
    has split or rewritten the module, and then only its first and last lines are kept.
    """
    early: dict[str, dict[str, Unit]] = defaultdict(dict)
    first_pass: dict[str, str] = {}
    root = Unit(None)
    for section in found:
        unit, _ = section.read()
        if unit and unit.name is None:
            root = unit
            break
        if unit and unit.name and first_pass.setdefault(unit.name, section.name) == section.name:
            early[unit.name][_text(unit)] = unit
    homes = Counter(name for _, module in root.modules() for name in _names(module))
    is_split = any(homes[name] > len(forms) for name, forms in early.items())
    if root.parts and early and (is_split or homes.keys().isdisjoint(early)):
        root = _emptied(root)
    for forms in early.values():
        for function in reversed(forms.values()):
            _put(root, _place_of(function, root), function)
    return root


def _emptied(module: Unit) -> Unit:
    first, last = (pieces := list(module.pieces()))[0], pieces[-1]
    head = first._replace(text=first.text.partition("\n")[0])
    end = Piece(last.text.rpartition("\n")[2], last.path, last.line + last.text.count("\n"))
    return Unit(None, {0: head, 1: end} if head != end else {})


def _placed(found: Sequence[Section]) -> Iterator[_Placed]:
    """Find what each section shows, and leave out the copy that `ptoas` prints of some."""
    root = _first_module(found)
    latest: dict[tuple[Key, ...], tuple[str, int]] = {}
    for section in found:
        unit, _ = _content(section)
        keys = _place_of(unit, root) if unit else ()
        if unit and unit.name is None and section.function:
            keys = _changed_function(section.function, unit, root)
            root = unit
        elif unit:
            root = _put(root, keys, unit)
        seen = _label(section), hash(_text(unit))
        if latest.get(keys) != seen or section.location.line is None:
            yield _Placed(section, keys)
        if unit is None or (unit.name is None and not section.function):
            latest = {inner: each for inner, each in latest.items() if inner[: len(keys)] != keys}
        latest[keys] = seen


def _place_of(unit: Unit, root: Unit) -> tuple[Key, ...]:
    """Find the function or module that a unit is a newer form of.

    The two halves of a mixed kernel share a name, and then the more similar one is meant.
    """
    if unit.name is not None:
        homes = [keys for keys, module in root.modules() if unit.name in module.parts]
        places = [(*keys, unit.name) for keys in homes or [()]]
    elif len(list(unit.modules())) == 1:
        places = [keys for keys, module in root.modules() if keys and _names(module) & _names(unit)]
    else:
        places = []
    if len(places) < 2:
        return places[0] if places else ()
    words = _words(unit)
    return min(places, key=lambda keys: _distance(words, _words(_at(root, keys))))


def _changed_function(name: str, unit: Unit, root: Unit) -> tuple[Key, ...]:
    """Find the function that a pass ran on, in a section that shows the whole module."""
    places = [(*keys, name) for keys, module in unit.modules() if name in module.parts]
    if len(places) < 2:
        return places[0] if places else ()
    return max(places, key=lambda keys: _distance(_words(_at(unit, keys)), _words(_at(root, keys))))


def _names(module: Unit) -> set[Key]:
    return {key for key in module.parts if isinstance(key, str)}


def _text(unit: Unit | None) -> str:
    return "\n".join(piece.text for piece in unit.pieces()) if unit else ""


def _words(unit: Unit | None) -> Counter[str]:
    return Counter(_WORD.findall(_text(unit)))


def _distance(one: Counter[str], other: Counter[str]) -> tuple[int, int]:
    """Count the words that only one of two texts has, and then how much their counts differ."""
    return len(one.keys() ^ other.keys()), ((one - other) + (other - one)).total()


def _at(root: Unit, keys: Sequence[Key]) -> Unit | None:
    part = root.parts.get(keys[0]) if keys else root
    if not isinstance(part, Unit):
        return None
    return _at(part, keys[1:]) if keys else part


def _put(root: Unit, keys: Sequence[Key], unit: Unit) -> Unit:
    """Put a unit in its place, and return the top module. A new function goes before the `}`."""
    module = _at(root, keys[:-1])
    if not keys or module is None:
        return root if keys else unit
    is_new = keys[-1] not in module.parts
    end = next(reversed(module.parts), None)
    module.parts[keys[-1]] = unit
    if is_new and isinstance(end, int):
        module.parts[end] = module.parts.pop(end)
    return root


def _aligned(placed: Sequence[_Placed], depth: int) -> list[_Step]:
    """Group the sections of one module and its parts by pass. Its own wait for all its parts'."""
    steps: list[_Step] = []
    for is_own, run in groupby(placed, lambda each: len(each.keys) == depth):
        if is_own:
            steps += [[each] for each in run]
            continue
        parts = defaultdict(list)
        for each in run:
            parts[each.keys[depth]].append(each)
        steps += _merged([_aligned(part, depth + 1) for part in parts.values()])
    return steps


def _merged(parts: list[list[_Step]]) -> Iterator[_Step]:
    """Merge the steps of parts that ran side by side. Each may have skipped some passes.

    The next pass is the one that the fewest parts have yet to reach.
    """
    queues = [part[::-1] for part in parts]
    left = [Counter(_label(step[0].section) for step in part) for part in parts]
    awaited = Counter(name for names in left for name in names)
    waiting: dict[str, list[int]] = defaultdict(list)
    moved = list(range(len(parts)))
    while True:
        for n in (n for n in moved if queues[n]):
            waiting[_label(queues[n][-1][0].section)].append(n)
        if not waiting:
            return
        name = min(waiting, key=lambda name: awaited[name] - len(waiting[name]))
        moved = sorted(waiting.pop(name))
        yield [each for n in moved for each in queues[n].pop()]
        for n in moved:
            left[n][name] -= 1
            awaited[name] -= not left[n][name]


def _replayed(found: Sequence[Section], steps: Sequence[_Step]) -> Iterator[StageText]:
    root = _first_module(found)
    aliases: dict[str, Piece] = {}
    for step in steps:
        problem = None
        for section, keys in step:
            unit, named = _content(section)
            if section.has_failed or unit is None:
                problem = "the pass failed" if section.has_failed else "its header has no IR below"
                continue
            if section.function and unit.name is None:
                unit = _at(unit, keys) or unit
            aliases = (aliases if keys else {}) | named
            root = _put(root, keys, unit)
        yield StageText(step[0].section, [*aliases.values(), *root.pieces()], problem)
