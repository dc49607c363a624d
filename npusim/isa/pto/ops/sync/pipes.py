"""`tpush` and `tpop`: the ops that set up a pipe between cores and pass entries through it.

Front ends name a pipe by its `id`. The compiler's lowered ops hold a handle, and rebind an entry
that was declared earlier.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.base.errors import InputError, KernelError, suggestion
from npusim.core.launch import Ops
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore
from npusim.isa.pto.hardware.values import Pointer, Tile
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.sync.agreement import require_same_ring, require_same_sharing
from npusim.isa.pto.ops.sync.core_ids import IDS, reserve
from npusim.isa.pto.ops.sync.epilogue import read_epilogue
from npusim.isa.pto.ops.sync.ring import Ring, Split, dense_view
from npusim.isa.pto.syntax.tree import Group, Value
from npusim.isa.pto.syntax.types import TileType, ViewType
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.placement import reserved_bases
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()

_PRODUCERS = {1: ("cube",), 2: ("vector",), 3: ("cube", "vector")}
"""The kinds of core that push, by `dir_mask`."""
_DEFAULT_SLOTS = 8
"""A pipe has this many slots by default, shared between its directions."""
_IDS_PER_DIRECTION = 2
"""One id tells the consumer of an entry, and the next tells the producer of a free slot."""
_SPLITS = {0: Split(None), 1: Split(0), 2: Split(1), 3: Split(0, odd=True), 4: Split(1, odd=True)}
_OTHER = {"cube": "vector", "vector": "cube"}
_GM_OPERANDS = ("gm_slot_buffer", "gm_slot_tensor")
_LOCAL_OPERANDS = {"cube": "c2v_consumer_buf", "vector": "v2c_consumer_buf"}

Pipe = dict[str, Ring]
"""A pipe's directions, by the kind of core that pushes."""


@dataclass
class _Pipes:
    """The pipes that a core has set up."""

    core: AICore
    by_id: dict[int, Pipe] = field(default_factory=dict)
    sharing: dict[Hashable, list[Hashable]] = field(default_factory=dict)

    def identity(self, place: Hashable, owner: Hashable) -> Hashable:
        """Name a ring so that both ends agree: by its place, and its turn among those there."""
        owners = self.sharing.setdefault(place, [])
        if owner not in owners:
            owners.append(owner)
        return place, owners.index(owner)

    def ring(self, pipe: Pipe | int, producer: str) -> Ring:
        """One direction of a pipe that is given by its handle or its id."""
        rings = self.by_id.get(pipe, {}) if isinstance(pipe, int) else pipe
        if producer not in rings:
            raise KernelError(
                f"this core has set up no such pipe from {producer} to {_OTHER[producer]}",
                hint="check the id, and the dir_mask of the op that initialises it",
            )
        return rings[producer]


@ops.value("pto.reserve_buffer")
def reserve_buffer(node: Node) -> Step:
    node.ignore("name", "size", "location", "auto", "base")
    base = reserved_bases(node.function)[node.operation]
    return lambda core: base


@ops.inline("pto.import_reserved_buffer")
def import_reserved_buffer(out: Emitter, node: Node) -> None:
    name, peer = node.attribute("name"), str(node.attribute("peer_func"))
    bases = {
        str(op.attributes.get("name")): base
        for function in out.translator.module.named(peer)
        for op, base in reserved_bases(function).items()
    }
    if name not in bases:
        hint = suggestion(str(name), bases)
        raise KernelError(f"{peer} reserves no buffer named '{name}'", hint=hint)
    out.alias(node.results[0], out.bind(bases[name]))


def _opener(node: Node) -> Callable[[AICore, Any, dict[str, Any]], Pipe]:
    """Return a function that opens a core's end of a pipe, given its GM and local slots."""
    node.ignore("nosplit")
    producers = node.choice("dir_mask", _PRODUCERS)
    slot_size = int(node.attribute("slot_size", 0))
    slots = int(node.attribute("slot_num", _DEFAULT_SLOTS // len(producers)))
    local_slots = int(node.attribute("local_slot_num", slots))
    if min(slot_size, slots, local_slots) < 1:
        raise InputError(f"{node.name} needs a positive slot_size, slot_num and local_slot_num")
    number, epilogue = node.attribute("id", 0), read_epilogue(node)
    first_id = _first_id(node)
    if first_id is not None and not 0 <= first_id <= IDS - _IDS_PER_DIRECTION * len(producers):
        hint = f"each direction of a pipe takes {_IDS_PER_DIRECTION}, and a core has 0 to {IDS - 1}"
        raise KernelError(f"this pipe's cross-core ids, from {first_id}, do not fit", hint=hint)

    def open_(core: AICore, gm: Any, buffers: dict[str, Any]) -> Pipe:
        pipe = {}
        for position, producer in enumerate(producers):
            buffer = buffers.get(producer, 0)
            local = buffer if isinstance(buffer, int) else buffer.pointer.address
            place = producer, local if gm is None else gm.pointer.address
            pipe[producer] = ring = Ring(
                site=node.site,
                core=core,
                producer=producer,
                identity=core.state(_Pipes).identity(place, node.operation),
                name=f"{producer}-to-{_OTHER[producer]} pipe {number}",
                slots=slots,
                slot_size=slot_size,
                local_slots=slots if gm is None else local_slots,
                local=local,
                gm=gm,
                gm_offset=position * slots * slot_size,
                epilogue=replace(epilogue),
            )
            require_same_ring(ring)
            if first_id is not None:
                awaited = first_id + position * _IDS_PER_DIRECTION + (producer == core.kind)
                reserve(
                    core, awaited, ring.name, node.site.location, intra=core.device.machine.is_a5
                )
        return pipe

    return open_


def _first_id(node: Node) -> int | None:
    """A pipe's lowest cross-core id. PTOAS hands those out from 0, in the order of `id`."""
    if (base := node.attribute("flag_base")) is not None:
        return int(base)
    if node.results:  # a lowered op has no `id`
        return None
    number = int(node.attribute("id", 0))
    pipes = [op.attributes for op in node.function.walk() if op.name == node.name]
    masks = [each.get("dir_mask", 0) for each in pipes if int(each.get("id", 0)) < number]
    return _IDS_PER_DIRECTION * sum(len(_PRODUCERS.get(mask, ())) for mask in masks)


@ops.value("pto.aic_initialize_pipe", "pto.aiv_initialize_pipe")
def initialize(node: Node) -> Step:
    open_, number = _opener(node), int(node.attribute("id", 0))
    keywords = _keywords(node.operation.items)
    for keyword in keywords:
        node.choose("operand", keyword, dict.fromkeys([*_GM_OPERANDS, *_LOCAL_OPERANDS.values()]))

    def step(core: AICore, *operands: Any) -> None:
        given = dict(zip(keywords, operands, strict=True))
        gm = next((given[keyword] for keyword in _GM_OPERANDS if keyword in given), None)
        buffers = {kind: given.get(keyword, 0) for kind, keyword in _LOCAL_OPERANDS.items()}
        core.state(_Pipes).by_id[number] = open_(core, gm, buffers)

    return step


def _keywords(items: Sequence[object], inherited: str | None = None) -> list[str | None]:
    """The name under which each operand is given."""
    found: list[str | None] = []
    for item in items:
        if isinstance(item, Group):
            found += _keywords(item.items, item.keyword)
        elif isinstance(item, Value):
            found.append(inherited)
    return found


@ops.value("pto.initialize_l2l_pipe", "pto.initialize_l2g2l_pipe")
def initialize_lowered(node: Node) -> Step:
    open_, producers = _opener(node), node.choice("dir_mask", _PRODUCERS)
    through_gm = node.name == "pto.initialize_l2g2l_pipe"

    def step(core: AICore, *operands: Any) -> Pipe:
        gm, *buffers = operands if through_gm else (None, *operands)
        return open_(core, gm, dict(zip(producers, buffers, strict=False)))

    return step


def _transfer(node: Node, act: Callable[..., Ops], *others: int, pushing: bool) -> Step:
    """The step that calls `act(ring, split, sub-block, ...)` with so many `others` operands."""
    split, number = node.choice("split", _SPLITS, 0), int(node.attribute("id", 0))
    named_side = {"aic": "cube", "aiv": "vector"}.get(node.name.rpartition("_")[2])
    has_part = bool(node.group("aiv_subblockid").values)
    node.require_operands(*[count + has_part + (not named_side) for count in others])

    def step(core: AICore, *given: Any) -> Ops:
        if named_side == core.kind:
            raise KernelError(f"{node.name} belongs on a {_OTHER[core.kind]} core")
        operands = list(given)
        part = int(operands.pop()) if has_part else core.index
        if not 0 <= part < VECTORS_PER_BLOCK:
            raise KernelError(f"a block has the vector cores 0 and 1, not {part}")
        pipe = number if named_side else operands.pop()
        ring = core.state(_Pipes).ring(pipe, core.kind if pushing else _OTHER[core.kind])
        require_same_sharing(ring, node.site, split)
        return act(ring, split, part, *operands)

    return step


def _receive(out: Emitter, node: Node, step: Step) -> None:
    """Translate an op that gives an entry: as its result, or by rebinding its first operand."""
    entry = (node.results or node.operands)[0]
    out.issue_all([entry], out.call(node, step))


@ops.sequence("pto.tpush", "pto.tpush_to_aiv", "pto.tpush_to_aic")
def tpush(node: Node) -> Step:
    def act(ring: Ring, split: Split, part: int, entry: Any) -> Ops:
        if isinstance(entry, Tile):
            return ring.push(node.site, split, entry, part)
        return ring.commit(node.site, split)

    return _transfer(node, act, 1, pushing=True)


@ops.inline("pto.talloc", "pto.talloc_to_aiv", "pto.talloc_to_aic")
def talloc(out: Emitter, node: Node) -> None:
    type = node.result_type(ViewType) if node.results else node.operand_type(0, ViewType)

    def act(ring: Ring, split: Split, part: int, declared: object = None) -> Ops:
        return ring.allocate(node.site, split, type)

    _receive(out, node, _transfer(node, act, 0, 1, pushing=True))


@ops.inline("pto.tpop", "pto.tpop_from_aic", "pto.tpop_from_aiv")
def tpop(out: Emitter, node: Node) -> None:
    entry = (node.results or node.operands)[0]
    type = entry.type
    if not isinstance(type, TileType | ViewType):
        raise InputError(f"{node.name} needs a tile or a tensor view as {entry.name}")

    def act(ring: Ring, split: Split, part: int, *given: Any) -> Ops:
        if isinstance(type, ViewType):
            return ring.pop_entry(node.site, split, type)
        if not node.results:
            given = given[0].shape
        rows, cols = given or (type.valid_rows or type.rows, type.valid_cols or type.cols)
        return ring.pop(node.site, split, type, (rows, cols), entry.name, part)

    _receive(out, node, _transfer(node, act, *((0, 2) if node.results else (1,)), pushing=False))


@ops.sequence("pto.tfree", "pto.tfree_from_aic", "pto.tfree_from_aiv")
def tfree(node: Node) -> Step:
    def act(ring: Ring, split: Split, part: int, entry: object = None) -> Ops:
        return ring.free(node.site, split)

    return _transfer(node, act, 0, 1, pushing=False)


@ops.value("pto.declare_global")
def declare_global(node: Node) -> Step:
    type, name = node.result_type(ViewType), node.results[0].name
    return lambda core: dense_view(Pointer(core.space("gm"), 0, name), type)


@ops.value("pto.set_quant_scalar", "pto.set_quant_vector")
def set_quant(node: Node) -> Step:
    number = int(node.attribute("id", 0))

    def step(core: AICore, scale: float | Tile) -> None:
        core.state(_Pipes).ring(number, "cube").epilogue.scale = scale

    return step
