"""`tpush` and `tpop`: the ops that set up a pipe between cores and pass entries through it.

Front ends name a pipe by its `id`. The compiler's lowered ops hold a handle, and rebind an entry
that was declared earlier.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from npusim.base.errors import InputError, KernelError, suggestion
from npusim.core.launch import Ops
from npusim.isa.numerics.formats import F32
from npusim.isa.pto.hardware.state import VECTORS_PER_BLOCK, AICore
from npusim.isa.pto.hardware.values import Pointer, Tile
from npusim.isa.pto.ir.facts import Facts, by_target
from npusim.isa.pto.ir.kinds import NUMBER, TILE
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.pipes import (
    GM_OPERANDS,
    IDS_PER_DIRECTION,
    LOCAL_OPERANDS,
    OTHER_KIND,
    PRODUCERS,
    SETUPS,
    PipeEnd,
    ends_of,
    named_side,
    peer_functions,
    reservation,
)
from npusim.isa.pto.ops.sync.agreement import Agreement
from npusim.isa.pto.ops.sync.core_ids import IDS, reserve
from npusim.isa.pto.ops.sync.epilogue import read_epilogue
from npusim.isa.pto.ops.sync.ring import Ring
from npusim.isa.pto.ops.sync.shares import Share, Split
from npusim.isa.pto.ops.sync.slots import Slots, dense_view
from npusim.isa.pto.syntax.types import TileType, ViewType
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.placement import reserved_bases
from npusim.isa.pto.translate.registry import OpTable, Step

ops = OpTable()

_SPLITS = {0: Split(None), 1: Split(0), 2: Split(1), 3: Split(0, odd=True), 4: Split(1, odd=True)}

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
                f"this core has set up no such pipe from {producer} to {OTHER_KIND[producer]}",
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
    functions = peer_functions(node.operation, node.function) or out.translator.module.named(peer)
    bases = {
        str(op.attributes.get("name")): base
        for function in functions
        if function.regions
        for op, base in reserved_bases(function).items()
    }
    if name not in bases:
        hint = suggestion(str(name), bases)
        raise KernelError(f"{peer} reserves no buffer named '{name}'", hint=hint)
    out.alias(node.results[0], out.bind(bases[name]))


@ops.inline(*SETUPS)
def initialize(out: Emitter, node: Node) -> None:
    """Open a core's end of a pipe, with a ring for each direction. A lowered op returns it."""
    end = _read_end(node)
    epilogue, first_id = read_epilogue(node, out.translator.module), _first_id(end)
    reserved = {each: reservation(value, node.function) for each, value in end.buffers.items()}
    keywords, gm_names = end.keywords, _gm_operands(end, is_a5=node.machine.is_a5)

    def open_ring(core: AICore, producer: str, gm: Any, buffer: Any) -> Ring:
        position = end.producers.index(producer)
        slots = Slots(
            core=core,
            producer=producer,
            name=f"{producer}-to-{OTHER_KIND[producer]} pipe {end.id or 0}",
            count=end.slots,
            size=end.slot_size,
            local_count=end.slots if gm is None else end.local_slots or end.slots,
            local=buffer if isinstance(buffer, int) else buffer.pointer.address,
            gm=gm,
            gm_offset=position * end.slots * end.slot_size,
        )
        place = producer, slots.local if gm is None else gm.pointer.address
        identity = core.state(_Pipes).identity(place, node.operation)
        agreement = core.cluster.state(Agreement, identity)
        agreement.require_same_slots(slots.name, node.site, slots.count, slots.size)
        if first_id is not None:
            awaited = first_id + position * IDS_PER_DIRECTION + (producer == core.kind)
            reserve(core, awaited, slots.name, node.site.location, intra=node.machine.is_a5)
        return Ring(
            site=node.site,
            core=core,
            identity=identity,
            slots=slots,
            reservation=reserved.get(producer),
            agreement=agreement,
            epilogue=replace(epilogue),
        )

    def step(core: AICore, *operands: Any) -> Pipe:
        given = dict(zip(keywords, operands, strict=False))
        gm = next((given[name] for name in gm_names if name in given), None)
        buffers = {each: given.get(LOCAL_OPERANDS[each], 0) for each in end.producers}
        pipe = {each: open_ring(core, each, gm, buffer) for each, buffer in buffers.items()}
        if end.id is not None:
            core.state(_Pipes).by_id[end.id] = pipe
        return pipe

    out.count()
    out.assign(node.results, out.call(node, step))


def _read_end(node: Node) -> PipeEnd:
    """Read an op that sets up a pipe, and refuse one that no pipe can be made of."""
    node.ignore("nosplit")
    for name in ("id", "slot_size", "slot_num", "local_slot_num", "flag_base"):
        if not isinstance(node.attribute(name, 0), int):
            raise InputError(f"{node.name} needs a whole number as {name}")
    node.choice("dir_mask", PRODUCERS)
    end = PipeEnd(node.operation, node.function)
    for keyword in end.keywords:
        node.choose("operand", keyword, dict.fromkeys([*GM_OPERANDS, *LOCAL_OPERANDS.values()]))
    if min(end.slot_size, end.slots, 1 if end.local_slots is None else end.local_slots) < 1:
        raise InputError(f"{node.name} needs a positive slot_size, slot_num and local_slot_num")
    return end


def _gm_operands(end: PipeEnd, *, is_a5: bool) -> tuple[str, ...]:
    """Name the operands that can put a ring in GM.

    For A5, `ptoas` drops a front end's `gm_slot_buffer`. It is kept here in a file that names no
    target, and beside a `local_slot_num`, since those are most likely written for A2 and A3.
    """
    is_for_a5 = is_a5 and end.function.inherited("pto.target_arch") and end.local_slots is None
    is_dropped = is_for_a5 and not end.is_lowered and end.buffers
    return ("gm_slot_tensor",) if is_dropped else GM_OPERANDS


def _first_id(end: PipeEnd) -> int | None:
    """Find a pipe's lowest cross-core id. PTOAS hands those out from 0, in the order of `id`."""
    first = end.flag_base
    if first is None and not end.is_lowered:
        others = [each for each in ends_of(end.function) if each.op.name == end.op.name]
        first = IDS_PER_DIRECTION * sum(len(each.producers) for each in others if each.id < end.id)
    if first is not None and not 0 <= first <= IDS - IDS_PER_DIRECTION * len(end.producers):
        hint = f"each direction of a pipe takes {IDS_PER_DIRECTION}, and a core has 0 to {IDS - 1}"
        raise KernelError(f"this pipe's cross-core ids, from {first}, do not fit", hint=hint)
    return first


def _transfer(node: Node, act: Callable[..., Ops], *others: int, pushing: bool) -> Step:
    """The step that calls `act(ring, split, sub-block, ...)` with so many `others` operands."""
    split, number = node.choice("split", _SPLITS, 0), int(node.attribute("id", 0))
    side = named_side(node.operation)
    has_part = bool(node.group("aiv_subblockid").values)
    node.require_operands(*[count + has_part + (not side) for count in others])

    def step(core: AICore, *given: Any) -> Ops:
        if side == core.kind:
            raise KernelError(f"{node.name} belongs on a {OTHER_KIND[core.kind]} core")
        operands = list(given)
        part = int(operands.pop()) if has_part else core.index
        if not 0 <= part < VECTORS_PER_BLOCK:
            raise KernelError(f"a block has the vector cores 0 and 1, not {part}")
        pipe = number if side else operands.pop()
        ring = core.state(_Pipes).ring(pipe, core.kind if pushing else OTHER_KIND[core.kind])
        ring.agreement.require_same_sharing(ring.name, node.site, split)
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
        return ring.pop(node.site, Share(type, (rows, cols), split, part), entry.name)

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


def _scale_is_f32(node: Node) -> str | None:
    return None if node.operands[0].type == F32 else "needs a scale of f32"


def _scales_are_in_fb(node: Node) -> str | None:
    type = node.operands[0].type
    is_scaling = isinstance(type, TileType) and type.space == "fb"
    return None if is_scaling else "needs a tile in the scaling buffer"


_SCALE_SETTERS = {
    "pto.set_quant_scalar": Facts(rules=(_scale_is_f32,)),
    "pto.set_quant_vector": Facts(
        types=by_target(a3="i64 u64", a5="f16 bf16 f32"), rules=(_scales_are_in_fb,)
    ),
}


@ops.value(_SCALE_SETTERS)
def set_quant(node: Node) -> Step:
    number = int(node.attribute("id", 0))
    node.takes(TILE if node.name == "pto.set_quant_vector" else NUMBER)

    def step(core: AICore, scale: float | Tile) -> None:
        core.state(_Pipes).ring(number, "cube").epilogue.scale = scale

    return step
