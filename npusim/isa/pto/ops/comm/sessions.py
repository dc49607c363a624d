"""`pto.session_init` and `pto.sdma_gm_gm`, on a session that is a struct or a handle."""

from collections.abc import Iterator
from typing import Any

from npusim.base.errors import InputError, KernelError, UnsupportedError
from npusim.base.finding import Finding
from npusim.core.launch import Ops
from npusim.core.op import SCALAR, Site
from npusim.core.sync import EVENT_IDS, Fence
from npusim.core.work.aicore import BLOCK_BYTES
from npusim.isa.numerics.formats import U32
from npusim.isa.pto.arith.locals import Aggregate
from npusim.isa.pto.hardware.flags import hand_over
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, require_route
from npusim.isa.pto.ir.kinds import INTEGER, Kind
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sessions import template_of
from npusim.isa.pto.ops.comm.queues import Blocks, DoorbellCopy, Queue, read_record, store
from npusim.isa.pto.ops.comm.staging import byte_chunks, relay
from npusim.isa.pto.syntax.tree import Group, Value
from npusim.isa.pto.syntax.types import OtherType, PointerType, TileType, Type
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.machines import records
from npusim.machines.records import BLOCK_ALIGNMENT, RECORD_BYTES, SCRATCH, TEMPLATES

ops = OpTable(explicit_sync=True)

SOFT_PUT_BYTES = 32768
"""`soft_put` moves this much at a time, whatever the template says."""
_STATIC_CHANNELS = 40
_FIELDS = TEMPLATES["struct"].names or ()
_HOST_HINT = "make the template with SdmaWorkspace.session_template, or --arg sdma:template"
_IN_UB = Kind(
    "a tile or a pointer in UB",
    lambda type: isinstance(type, TileType | PointerType) and type.space == "ub",
)
_CLAUSES = {"scratch": _IN_UB, "channel": INTEGER, "sync_id": INTEGER}
Session = dict[str, int]


def _require_session(type: Type) -> None:
    name, parameters = (type.name, type.parameters) if isinstance(type, OtherType) else ("", ())
    if name == "pto.struct" and len(parameters) == len(_FIELDS):
        return
    if name not in ("pto.dma_session", "pto.comm_session"):
        struct = f"a struct of {len(_FIELDS)} fields"
        raise InputError(f"a session is a !pto.dma_session<sdma>, a !pto.comm_session or {struct}")
    if [str(each).lower() for each in parameters] != ["sdma"]:
        raise UnsupportedError("only a session of the engine `sdma` is modelled")


@ops.sequence("pto.session_init")
def session_init(node: Node) -> Step:
    """Copy the template into the core. Every kind of session is kept as the struct.

    Clauses after the template, such as `channel(%block)`, replace its fields.
    """
    clauses = _clauses(node)
    named = sum(len(node.group(field).values) for field in clauses)
    node.require_operands(named + (1 if node.results else 2))
    _require_session((node.results or node.operands)[0].type)
    template = TEMPLATES[template_of(node.operation)[1]]

    def fill(core: AICore, session: Aggregate, source: Buffer, *values: Any) -> Ops:
        found, given = {"flags": records.VALID}, iter(values)
        found |= yield read_record(core, node.site, source.pointer, template)
        for field, item in clauses.items():
            value = next(given) if isinstance(item, Value) else item
            found[field] = value.pointer.address if isinstance(value, Buffer) else int(value)
        session.update({(index,): found.get(name, 0) for index, name in enumerate(_FIELDS)})
        return session

    return (lambda core, *operands: fill(core, Aggregate(), *operands)) if node.results else fill


def _clauses(node: Node) -> dict[str, Value | int]:
    """The fields that the kernel gives itself, in the order of the text."""
    found: dict[str, Value | int] = {}
    for group in (item for item in node.operation.items if isinstance(item, Group)):
        field = str(group.keyword)
        kind = node.choose("clause", field, _CLAUSES)
        match group.items:
            case (Value() as value,) if kind.holds(value.type) and field not in found:
                found[field] = value
            case (int() as number,) if field not in found:
                found[field] = number
            case _:
                raise InputError(f"{node.name} takes {field}(...) once, with {kind.description}")
    return found


@ops.sequence("pto.sdma_gm_gm")
def sdma_gm_gm(node: Node) -> Step:
    """Post a copy and return at once. The result is the address of the channel's record."""
    node.require_operands(4)
    require_route(node, "gm", "gm")
    _require_session(node.operands[3].type)
    site, overrides = node.site, _overrides(node)
    generation = records.GENERATIONS[node.machine["generation"]]
    is_soft = node.attribute("soft_put") and not generation.remote_writes
    result = "the null record of a soft_put" if is_soft else "the channel record"
    scratch_bytes = 0 if generation.scalar_doorbell else U32.size

    def step(core: AICore, target: Buffer, source: Buffer, size: Any, struct: Aggregate) -> Ops:
        session = {name: int(struct.get((n,), 0)) for n, name in enumerate(_FIELDS)} | overrides
        if (size := int(size)) < 0:
            raise KernelError(f"{node.name} is told to copy {size} bytes")
        to, start = (end.pointer.plus(session["offset"]) for end in (target, source))
        needed = min(size, SOFT_PUT_BYTES) if is_soft else scratch_bytes
        record = 0 if is_soft else _record_address(core, session)
        for doubt in _doubts(session, needed, posts=not is_soft):
            finding = Finding("invalid-template", "warning", doubt, (site.location,), _HOST_HINT)
            core.device.report(finding)
        if is_soft:
            yield from _soft_put(core, site, session, to, start, size)
        else:
            blocks = Blocks.of(to.address, start.address, size, max(session["block_bytes"], 1))
            yield from _post(core, site, session, record, blocks)
        return Pointer(core.device.gm, record, result)

    return step


def _overrides(node: Node) -> Session:
    block_bytes, channel = node.attribute("block_bytes"), node.attribute("channel_idx")
    if block_bytes is not None and (block_bytes <= 0 or block_bytes % BLOCK_ALIGNMENT):
        raise KernelError(f"block_bytes is {block_bytes}, and must be a positive multiple of 64")
    if channel is not None and not 0 <= channel < _STATIC_CHANNELS:
        raise KernelError(f"channel_idx is {channel}, and must be below {_STATIC_CHANNELS}")
    given = {"block_bytes": block_bytes, "channel": channel}
    return {name: int(value) for name, value in given.items() if value is not None}


def _doubts(session: Session, scratch_bytes: int, *, posts: bool) -> Iterator[str]:
    """What is wrong with a session, though the hardware carries on."""
    if posts and (session["block_bytes"] <= 0 or session["block_bytes"] % BLOCK_ALIGNMENT):
        yield f"the session's block of {session['block_bytes']} bytes is no positive multiple of 64"
    if 0 < session["scratch_bytes"] < scratch_bytes:
        yield f"the op uses {scratch_bytes} bytes of a scratch of {session['scratch_bytes']}"
    if posts and (session["engine"] or not session["flags"] & records.VALID):
        yield "the session is not marked as a valid one for SDMA, and is used all the same"


def _invalid(message: str, hint: str = _HOST_HINT) -> KernelError:
    return KernelError(f"the session's {message}", kind="invalid-template", hint=hint)


def _scratch(core: AICore, session: Session) -> Pointer:
    """Find a session's scratch in UB, and check the id of the flag that guards it."""
    address, ub = session["scratch"], core.space("ub")
    if address % BLOCK_BYTES or not 0 <= address < ub.allocations[0].end:
        raise _invalid(
            f"scratch is at {address}, which is not a multiple of {BLOCK_BYTES} inside UB"
        )
    if not 0 <= session["sync_id"] < EVENT_IDS:
        raise _invalid(f"sync id is {session['sync_id']}, and must be below {EVENT_IDS}")
    return Pointer(ub, address, SCRATCH)


def _soft_put(
    core: AICore, site: Site, session: Session, target: Pointer, source: Pointer, size: int
) -> Ops:
    scratch, done = _scratch(core, session), Fence(site)
    chunks = byte_chunks(target, source, size, scratch, SOFT_PUT_BYTES, session["sync_id"])
    done.after = yield from relay(core, site, chunks)
    yield done


def _post(core: AICore, site: Site, session: Session, address: int, blocks: Blocks) -> Ops:
    record = yield read_record(core, site, Pointer(core.device.gm, address), records.CHANNEL)
    if not record["ring"]:
        raise _invalid("context is not a table of channel records")
    queue = Queue(core, record, record["mask"] + 1, record["head_address"], record["tail_address"])
    yield queue.read_positions(site)
    yield from queue.write(site, blocks, session["qos"])
    yield from queue.publish(site)
    if queue.generation.scalar_doorbell:
        yield store(site, queue.doorbell, queue.tail)
    else:
        yield from _ring_through_ub(core, site, session, queue)


def _record_address(core: AICore, session: Session) -> int:
    context, number = session["context"], session["channel"] * session["group_size"]
    table = core.device.gm.below(context)
    if table is None or context >= table.end:
        raise _invalid(f"context is {context:#x}, where there is no table of channel records")
    count = (table.end - context) // RECORD_BYTES
    if not 0 <= number < count:
        hint = "give the workspace a channel for each core that posts, with channels=N"
        raise _invalid(f"channel is {number}, and the workspace has 0 to {count - 1}", hint)
    return context + number * RECORD_BYTES


def _last_rings(core: AICore) -> dict[int, DoorbellCopy]:
    """Make the record of a core's last copy to each doorbell, by the doorbell's address."""
    return {}


def _ring_through_ub(core: AICore, site: Site, session: Session, queue: Queue) -> Ops:
    """Ring an A2/A3 doorbell from a word of UB, which nothing guards between two posts.

    On one channel a newer tail does no harm, so those are kept in order. Across channels it is a
    real race, which is left for the run to show.
    """
    word, rings = _scratch(core, session).window(U32), core.state(_last_rings)
    stage, earlier = store(site, word, queue.tail), rings.get(queue.doorbell.address)
    stage.after = [earlier] if earlier else []
    yield stage
    yield from hand_over(core, site, SCALAR, "MTE3", session["sync_id"])
    rings[queue.doorbell.address] = ring = DoorbellCopy(site, word, queue.doorbell)
    yield ring
