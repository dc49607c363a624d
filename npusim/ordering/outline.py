"""A kernel's text, reduced to its control flow, the ops that issue work, and the sync between."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from npusim.base.errors import LimitError, UnsupportedError
from npusim.base.location import Location
from npusim.isa.pto.folding import fold
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.scf import Branch, For, While, control_flow, loop_range
from npusim.isa.pto.ir.sync_operands import pipe, pipe_or_all, static_id
from npusim.isa.pto.syntax.tree import BLOCKS, SECTIONS, VECTOR_SCOPES, Operation, Region, Value
from npusim.isa.pto.translate.entry import Role
from npusim.isa.pto.translate.registry import lookup
from npusim.isa.pto.vecscope.registers import is_register
from npusim.machines import Machine

MAX_ITEMS = 5000
"""The most ops that issue work, loops and branches in one kernel, with its calls expanded."""
BUFFER = "buffer", "id"
"""The pair of pipes of a buffer id, which any pipe may take and release."""

Verb = Literal["set", "wait", "barrier"]
Form = Literal["op", "for", "while", "branch", "section", "call", "region"]
Position = tuple[int | None, int | None]
"""The line and column of an op's name."""
Key = tuple[Position, ...]
"""The positions of the calls that lead to an op, and then its own."""

_VERBS: dict[str, Verb] = {
    **dict.fromkeys(("pto.set_flag", "pto.set_flag_dyn", "pto.record_event"), "set"),
    **dict.fromkeys(("pto.wait_flag", "pto.wait_flag_dyn", "pto.wait_event"), "wait"),
    **dict.fromkeys(("pto.barrier", "pto.barrier_sync", "pto.pipe_barrier"), "barrier"),
}
_BUFFER_VERBS: dict[str, Verb] = {
    **dict.fromkeys(("pto.get_buf", "pto.get_buf_dyn"), "wait"),
    **dict.fromkeys(("pto.rls_buf", "pto.rls_buf_dyn"), "set"),
}
_ONE_OP = (*VECTOR_SCOPES, "pto.simt_launch", "pto.section.simt")
"""These have regions or a callee, and yet run as a single op."""


def position(where: Location) -> Position:
    """Give the key by which a recorded op is matched with its place in the text."""
    return where.line, where.column


@dataclass(eq=False, slots=True)
class Sync:
    """A set, a wait or a barrier. Taking and releasing a buffer id are a wait and a set."""

    verb: Verb
    pipe: str
    """The pipe that executes it, or `ALL`."""
    pair: tuple[str, str] = "", ""
    """A flag's source and target pipes, or `BUFFER`."""
    event: int | Value = 0
    """The id, or the value that holds it. A new flag has a negative one until ids are shared."""
    operation: Operation | None = None
    """The op in the text. Sync that is being added has none."""
    live: bool = True
    """Whether it is to be in the repaired kernel."""
    regular: bool = True
    """Whether the text alone shows which set each of its flag's waits takes."""
    trails: bool = False
    """Whether new sync is written straight after the op before it, and not before the next."""
    gap: "Gap | None" = field(default=None, repr=False)


def set_live(syncs: Iterable[Sync], *, live: bool) -> None:
    """Put some sync into the repaired kernel, or leave it out."""
    for sync in syncs:
        sync.live = live
        if sync.gap is not None:
            sync.gap.changed()


class Gap(list[Sync]):
    """The sync between two items. A function's gaps are shared by all its calls."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, syncs: Iterable[Sync] = ()) -> None:
        super().__init__(syncs)
        self.memos: list[dict[Any, Any]] = []
        """The results of analyses that have gone through the gap."""
        for sync in self:
            sync.gap = self

    def put(self, place: int, sync: Sync) -> None:
        """Insert new sync."""
        self.insert(place, sync)
        sync.gap = self
        self.changed()

    def changed(self) -> None:
        """Forget what has been worked out from the gap's sync."""
        for memo in self.memos:
            memo.clear()


@dataclass(eq=False)
class Block:
    """A region's items. Gap `n` comes before item `n`, and one more gap ends the block."""

    owner: "Item | None"
    items: list["Item"] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    keys: set[Key] = field(default_factory=set)
    """The keys of all the ops inside, at any depth."""

    def key(self, where: Position) -> Key:
        """Give the key of an op that stands in this block."""
        calls = [position(owner.location) for owner in self.around() if owner.form == "call"]
        return *calls[::-1], where

    def around(self) -> Iterator["Item"]:
        """Yield the items that hold this block, innermost first."""
        owner = self.owner
        while owner:
            yield owner
            owner = owner.block.owner

    def walk(self) -> Iterator["Block"]:
        """Yield this block and all those inside it."""
        yield self
        for item in self.items:
            for block in item.blocks:
                yield from block.walk()


@dataclass(eq=False)
class Item:
    """An op that issues work, or one that holds blocks of them."""

    operations: list[Operation]
    """The op, or all the ops of a vector scope that the text leaves implicit."""
    form: Form
    block: Block
    index: int
    blocks: list[Block] = field(default_factory=list)
    trips: int | None = None
    """How many trips a loop makes, if constants decide that."""
    positions: set[Position] = field(default_factory=set)
    """The positions of an op, and of those inside it if it is a vector scope."""
    keys: set[Key] = field(default_factory=set)

    @property
    def location(self) -> Location:
        """Where the item starts."""
        return self.operations[0].location

    @property
    def is_loop(self) -> bool:
        """Whether its blocks may run more than once."""
        return self.form in ("for", "while")

    @property
    def before(self) -> Gap:
        """The gap before the item."""
        return self.block.gaps[self.index]

    @property
    def after(self) -> Gap:
        """The gap after the item."""
        return self.block.gaps[self.index + 1]

    @cached_property
    def path(self) -> list["Item"]:
        """The items that hold this one, outermost first, and then itself."""
        return [*reversed([*self.block.around()]), self]


class Outline:
    """The body that each kind of core runs, with every call expanded."""

    def __init__(
        self, module: Module, roles: Sequence[Role], machine: Machine, issued: Container[Position]
    ) -> None:
        self.module, self.machine = module, machine
        self.entries = {role.kind: role.function for role in roles}
        self._issued = issued
        self._gaps: dict[tuple[Region, int], Gap] = {}
        self._folded: dict[Operation, dict[Value, Any]] = {}
        self._items = 0
        self.bodies = {
            kind: self._block(function.regions[0], None, function, kind)
            for kind, function in self.entries.items()
        }

    @cached_property
    def blocks(self) -> list[Block]:
        """Every block of every body."""
        return [block for body in self.bodies.values() for block in body.walk()]

    def syncs(self) -> Iterator[Sync]:
        """Yield all the sync, old and new, that is to be in the repaired kernel."""
        return (sync for gap in self._gaps.values() for sync in gap if sync.live)

    def constant(self, value: Value, function: Operation) -> Any:
        """Give the number that follows from constants alone, or None."""
        if value.constant is not None or value.owner is None:
            return value.constant
        if not all(self.constant(each, function) is not None for each in value.owner.operands):
            return None
        if function not in self._folded and value.owner.operands:
            self._folded[function] = fold(function, self.machine)
        return self._folded.get(function, {}).get(value)

    def _block(self, region: Region, owner: Item | None, function: Operation, kind: str) -> Block:
        block, syncs = Block(owner), list[Sync]()

        def end_gap() -> None:
            block.gaps.append(self._gaps.setdefault((region, len(block.gaps)), Gap(syncs)))
            syncs.clear()

        for run in _grouped(region.operations, self._issued):
            op = run[0]
            if op.name in _VERBS or op.name in _BUFFER_VERBS:
                syncs += _read_sync(Node(op, self.machine, function))
                block.keys.add(block.key(position(op.location)))
            elif form := self._form(run, function):
                end_gap()
                item = Item(run, form, block, len(block.items))
                self._fill(item, function, kind)
                block.items.append(item)
                block.keys |= item.keys
        end_gap()
        return block

    def _form(self, run: list[Operation], function: Operation) -> Form | None:
        op = run[0]
        if len(run) > 1 or op.name in _ONE_OP or _is_scope(op):
            return "op"
        if op.name == "func.call":
            callee = self.module.callee(function, op.attributes["callee"])
            return "op" if "pto.simt_entry" in callee.attributes else "call"
        if op.name == BLOCKS:
            hint = "write its loops and branches with scf.for, scf.while and scf.if"
            raise UnsupportedError("sync cannot be placed among cf jumps", op.location, hint=hint)
        if op.regions:
            forms: dict[type, Form] = {For: "for", While: "while", Branch: "branch"}
            return forms.get(type(control_flow(op)), "section" if op.name in SECTIONS else "region")
        return "op" if _issues(op) or position(op.location) in self._issued else None

    def _fill(self, item: Item, function: Operation, kind: str) -> None:
        self._items += 1
        if self._items > MAX_ITEMS:
            message = f"the kernel has more than {MAX_ITEMS} ops to order, which is the limit"
            raise LimitError(message, item.location)
        op = item.operations[0]
        regions = op.regions
        if item.form == "op":
            item.positions = {
                position(each.location) for op in item.operations for each in op.walk()
            }
            item.keys = set(map(item.block.key, item.positions))
            return
        if item.form == "call":
            function = self.module.callee(function, op.attributes["callee"])
            regions = function.regions if self.module.kind(function) in (None, kind) else []
        elif item.form == "section" and not op.name.endswith(kind):
            regions = []
        elif op.name == "scf.if" and (known := op.operands[0].constant) is not None:
            regions = [regions[0 if known else 1]]
        elif item.form == "for":
            bounds = [self.constant(each, function) for each in For.of(op).bounds]
            if None not in bounds and bounds[2] > 0 and not op.attributes.get("unsignedCmp"):
                item.trips = loop_range(*map(int, bounds))[1]
        item.blocks = [self._block(region, item, function, kind) for region in regions]
        item.keys = {each for block in item.blocks for each in block.keys}


def _read_sync(node: Node) -> list[Sync]:
    op = node.operation
    if _VERBS.get(op.name) == "barrier":
        return [Sync("barrier", pipe_or_all(node), operation=op)]
    if verb := _VERBS.get(op.name):
        pair = pipe(node, 0), pipe(node, 1)
        event = op.operands[0] if op.operands else static_id(node, 2)
        return [Sync(verb, pair[verb == "wait"], pair, event, op)]
    event = op.operands[0] if op.operands else static_id(node, 1)
    verbs = [_BUFFER_VERBS[op.name]]
    if op.attributes.get("mode", next(iter(op.literals[1 if op.operands else 2 :]), 0)):
        verbs = ["wait", "set"] if verbs == ["set"] else []  # In mode 1 the release waits.
    return [Sync(each, pipe(node), BUFFER, event, op) for each in verbs]


def _issues(op: Operation) -> bool:
    """Whether an op can occupy a pipe, or stands in the way of an implicit vector scope."""
    if op.name.startswith("arith.") or not (definition := lookup(op.name)):
        return False
    return definition.form in ("issue", "sequence") or op.name in _ONE_OP


def _is_scope(op: Operation) -> bool:
    """Whether an op is a vector instruction outside any scope, or holds those and nothing else."""
    if not op.regions:
        return any(map(is_register, [*op.results, *op.operands]))
    inner = [each for region in op.regions for each in region.operations]
    return op.name not in (*_ONE_OP, *SECTIONS) and (
        any(map(_is_scope, inner)) and not any(map(_issues, op.walk()))
    )


def _grouped(operations: list[Operation], issued: Container[Position]) -> list[list[Operation]]:
    """Join the ops of each implicit vector scope, since sync between them would split it."""
    runs: list[list[Operation]] = []
    start = None
    for op in operations:
        runs.append([op])
        if _is_scope(op):
            if start is not None:
                runs[start:] = [[each for run in runs[start:] for each in run]]
            start = len(runs) - 1
        elif start is not None and any(
            _issues(each) or each.name == "func.call" or position(each.location) in issued
            for each in op.walk()
        ):
            start = None
    return runs
