"""What the text says of the pipes between cores: their ends, their users and their buffers.

Front ends set a pipe up with `pto.aic_initialize_pipe` or `pto.aiv_initialize_pipe`, and name it by
its `id`. The compiler lowers those to ops that give a handle. Two ends belong together if they name
one reserved buffer, whatever their ids.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

from npusim.isa.pto.ir.module import Module, name_of
from npusim.isa.pto.syntax.tree import Group, Operation, Value

FRONT_END_SETUPS = {"pto.aic_initialize_pipe": "cube", "pto.aiv_initialize_pipe": "vector"}
"""The kind of core that each of these ops is for."""
SETUPS = (*FRONT_END_SETUPS, "pto.initialize_l2l_pipe", "pto.initialize_l2g2l_pipe")
TRANSFERS = tuple(
    f"pto.{verb}{side}"
    for verb, way in (("talloc", "to"), ("tpush", "to"), ("tpop", "from"), ("tfree", "from"))
    for side in ("", f"_{way}_aic", f"_{way}_aiv")
)
RESERVE, IMPORT = "pto.reserve_buffer", "pto.import_reserved_buffer"
OTHER_KIND = {"cube": "vector", "vector": "cube"}
PRODUCERS = {1: ("cube",), 2: ("vector",), 3: ("cube", "vector")}
"""The kinds of core that push, by `dir_mask`."""
GM_OPERANDS = ("gm_slot_buffer", "gm_slot_tensor")
LOCAL_OPERANDS = {"cube": "c2v_consumer_buf", "vector": "v2c_consumer_buf"}
"""The operand that says where the consumer's slots lie, by the kind of core that pushes."""
DEFAULT_SLOTS = 8
"""A pipe has this many slots by default, shared between its directions."""
IDS_PER_DIRECTION = 2
"""One cross-core id tells the consumer of an entry, and the next the producer of a free slot."""


class PipeEnd:
    """One op that sets a pipe up, read without judging it."""

    def __init__(self, op: Operation, function: Operation) -> None:
        self.op = op
        self.function = function
        self.is_lowered = op.name not in FRONT_END_SETUPS
        self.id = number(op, "__pto.frontend_id", None) if self.is_lowered else number(op, "id", 0)
        self.mask = number(op, "dir_mask", 0)
        self.producers = PRODUCERS.get(self.mask, ())
        self.slot_size = number(op, "slot_size", 0)
        self.slots = number(op, "slot_num", DEFAULT_SLOTS // max(len(self.producers), 1))
        self.local_slots = number(op, "local_slot_num", None)
        self.flag_base = number(op, "flag_base", None)
        epilogue = op.attributes.get("acc_push_epilogue")
        self.epilogue: dict[str, Any] | None = epilogue if isinstance(epilogue, dict) else None
        self.operands = dict(zip(self.keywords, op.operands, strict=False))
        """The operands by the names that a front end gives them."""

    @property
    def keywords(self) -> list[str | None]:
        """The name of each operand. Those of a lowered op follow from their order."""
        if not self.is_lowered:
            return _keywords(self.op.items)
        local = [LOCAL_OPERANDS[producer] for producer in self.producers]
        return [*GM_OPERANDS[: self.op.name == "pto.initialize_l2g2l_pipe"], *local]

    @property
    def gm(self) -> Value | None:
        """The pointer or the view that gives the slots in GM, if there is one."""
        return next((self.operands[name] for name in GM_OPERANDS if name in self.operands), None)

    @property
    def buffers(self) -> dict[str, Value]:
        """The consumer's buffer for each direction that has one, by the kind that pushes."""
        names = {producer: LOCAL_OPERANDS[producer] for producer in self.producers}
        return {each: self.operands[name] for each, name in names.items() if name in self.operands}

    @cached_property
    def users(self) -> list[Operation]:
        """The ops of the function that allocate, push, pop or free this pipe's entries."""
        transfers = [op for op in self.function.walk() if op.name in TRANSFERS]
        if self.is_lowered:
            return [op for op in transfers if any(v.owner is self.op for v in op.operands)]
        return [op for op in transfers if named_side(op) and number(op, "id", 0) == self.id]

    def entries(self, verb: str) -> list[Value]:
        """The tiles or views that the users of one kind, such as `tpop`, pass."""
        found = (entry_of(op) for op in self.users if op.name.startswith(f"pto.{verb}"))
        return [entry for entry in found if entry is not None]

    @cached_property
    def keys(self) -> set[Hashable]:
        """What the other end has in common with this one. It is empty for a bare address."""
        if not self.buffers:
            return {(self.op if self.id is None else self.id, self.mask)}
        places = {each: reservation(value, self.function) for each, value in self.buffers.items()}
        found: set[Hashable] = {(each, place) for each, place in places.items() if place}
        resolved = [
            self.op.attributes.get(f"__pto.peer_{n}") for n in ("owner_func", "reserve_name")
        ]
        return found or ({str(resolved)} if all(resolved) else set())


def ends_of(function: Operation) -> list[PipeEnd]:
    """List the pipe ends that a function sets up."""
    return [PipeEnd(op, function) for op in function.walk() if op.name in SETUPS]


def whole_pipes(ends: Sequence[PipeEnd]) -> list[list[PipeEnd]]:
    """Group the ends that share a buffer, directly or by way of another end."""
    pipes: list[list[PipeEnd]] = []
    for end in ends:
        joined = [pipe for pipe in pipes if any(end.keys & other.keys for other in pipe)]
        pipes = [pipe for pipe in pipes if pipe not in joined]
        pipes.append([*(other for pipe in joined for other in pipe), end])
    return pipes


def other_ends(module: Module, end: PipeEnd) -> list[PipeEnd]:
    """Find the ends that pair with one: by their buffer or, for a bare address, by their id."""
    ends = [each for f in module.functions for each in ends_of(f) if each.op is not end.op]
    if end.keys:
        return [each for each in ends if each.keys & end.keys]
    return [each for each in ends if (each.id, each.mask) == (end.id, end.mask)]


def number(op: Operation, name: str, default: Any) -> Any:
    """Read an attribute that is a whole number. The op's builder refuses any other."""
    given = op.attributes.get(name)
    return given if isinstance(given, int) else default


def named_side(op: Operation) -> str | None:
    """The kind of core at the far end of a front end's transfer, or None for a lowered one."""
    return {"aic": "cube", "aiv": "vector"}.get(op.name.rpartition("_")[2])


def entry_of(op: Operation) -> Value | None:
    """The tile or the view that a transfer passes. A `tfree` need not name one."""
    handles = 0 if named_side(op) else 1
    return next(iter(op.results or op.operands[: len(op.operands) - handles]), None)


def reservation(value: Value, function: Operation) -> Operation | None:
    """Trace an address to the `pto.reserve_buffer` that it comes from, here or in a peer."""
    op = value.owner
    if op is None or op.name != IMPORT:
        return op if op and op.name == RESERVE else None
    peers = peer_functions(op, function)
    reserved = (each for peer in peers[:1] for each in peer.walk() if each.name == RESERVE)
    name = op.attributes.get("name")
    return next((each for each in reserved if each.attributes.get("name") == name), None)


def peer_functions(op: Operation, function: Operation) -> list[Operation]:
    """List the functions that an import's `peer_func` can mean. `ptoas` needs exactly one.

    The importer's own module comes first. Beyond it only public functions count, by their symbol
    or by the logical name that PTODSL gives them.
    """
    name, module = str(op.attributes.get("peer_func")).removeprefix("@"), function.parent
    assert module is not None
    own = [each for each in module.regions[0].operations if each.name == "func.func"]
    if found := [each for each in own if name_of(each) == name]:
        return found[:1]
    return [
        each
        for each in _functions(module.parent)
        if each.attributes.get("sym_visibility") != "private"
        and name in (name_of(each), each.attributes.get("pto.ptodsl.logical_name"))
    ]


def _functions(module: Operation | None) -> Iterator[Operation]:
    for op in module.regions[0].operations if module else ():
        if op.name == "func.func":
            yield op
        elif op.name == "builtin.module":
            yield from _functions(op)


def _keywords(items: Sequence[object], inherited: str | None = None) -> list[str | None]:
    found: list[str | None] = []
    for item in items:
        if isinstance(item, Group):
            found += _keywords(item.items, item.keyword)
        elif isinstance(item, Value):
            found.append(inherited)
    return found
