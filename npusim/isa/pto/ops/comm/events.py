"""The tile-level asynchronous ops, as pto-isa implements them.

Each post ends with an entry that copies its id to a completion word, which a wait then watches.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import NamedTuple

from npusim.base.errors import KernelError
from npusim.base.finding import Finding, Severity
from npusim.core.action import Action, lasting
from npusim.core.launch import Ops
from npusim.core.op import SCALAR, Op, Site
from npusim.core.sync import EVENT_IDS, Barrier, Poll
from npusim.core.work.aicore import Transfer
from npusim.isa.numerics.formats import U32, U64
from npusim.isa.pto.hardware.flags import hand_over
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Buffer, Pointer, Tile, View, require_route
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sync_operands import require_id
from npusim.isa.pto.ops.comm.queues import Blocks, DoorbellCopy, Queue, read_record, store
from npusim.isa.pto.ops.comm.rules import session_settings, tensor_views, workspace_of_bytes
from npusim.isa.pto.ops.comm.staging import byte_chunks, relay
from npusim.isa.pto.ops.comm.views import require_alike, static_view
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.machines import records
from npusim.machines.records import DESCRIPTOR, POST_IDS_PER_GROUP, RECORD_BYTES, SCRATCH, offset_of
from npusim.memory.window import Window

ops = OpTable()

_BLOCK_BYTES, _PREFETCH_BLOCK_BYTES = 1 << 20, 64 << 20
_PREFETCH_SCRATCH_BYTES = 256


class Event(NamedTuple):
    """A post's id, and how many queues have to reach it. With none, it is already over."""

    post: int = 0
    queues: int = 0


@dataclass(eq=False)
class Session:
    """The state behind a `!pto.async_session`."""

    workspace: Pointer
    scratch: Pointer
    scratch_bytes: int
    group: int
    block_bytes: int
    sync_id: int = 0
    offset: int = 0
    width: int = 1
    """How many queues the session's group has."""
    queues: list[Queue] = field(default_factory=list)
    fault: str | None = None
    """Why an opened session has no queues."""
    last: Event = field(default_factory=Event)

    def open(self, core: AICore, site: Site) -> Ops:
        """Find the queues, zero their completion words, and cache their positions."""
        self.fault = yield from self._fault(core, site)
        for index in range(0 if self.fault else self.width):
            place = self.workspace.plus((self.group * self.width + index + 1) * RECORD_BYTES)
            record = yield read_record(core, site, place, DESCRIPTOR)
            head, tail = (place.address + offset_of(DESCRIPTOR, end) for end in ("head", "tail"))
            self.queues.append(Queue(core, record, record["depth"], head, tail))
            yield self.queues[-1].read_positions(site)
            yield store(site, self.done_word(index), 0)

    def _fault(self, core: AICore, site: Site) -> Ops:
        channels, memory = 0, self.workspace.space.below(self.workspace.address)
        if memory and memory.end - self.workspace.address >= records.WORKSPACE_BYTES:
            channels = (yield read_record(core, site, self.workspace, records.HEADER))["channels"]
        if not 0 < channels <= records.MAX_CHANNELS:
            return f"{self.workspace.name} is not an SdmaWorkspace (--arg sdma:workspace)"
        if self.width < 1 or not 0 <= self.group < channels // self.width:
            wanted = f"group {self.group}, with queue_num = {self.width}"
            return f"its session needs {wanted}, and the workspace has {channels} channels"
        return None if self.scratch_bytes >= U64.size else "its scratch is smaller than 8 bytes"

    def done_word(self, queue: int) -> Window:
        """Where a queue's last finished post is noted."""
        group = records.DONE_WORDS + self.group * self.width * records.DONE_BYTES_PER_QUEUE
        return self._word(group + queue * RECORD_BYTES, "a completion word")

    def id_word(self, post: int) -> Window:
        """Where the engine finds a post's id."""
        slot = self.group * POST_IDS_PER_GROUP + post % POST_IDS_PER_GROUP
        return self._word(records.POST_IDS + slot * U64.size, "a post id")

    def _word(self, offset: int, name: str) -> Window:
        return self.workspace.plus(offset)._replace(name=name).window(U64)


@ops.sequence("pto.comm.build_async_session", rules=(session_settings, workspace_of_bytes))
def build_async_session(node: Node) -> Step:
    require_route(node, "ub", "gm")
    type, group = node.operand_type(0, TileType), node.attribute("channel_group_idx", -1)
    block_bytes = int(node.attribute("block_bytes", _BLOCK_BYTES))
    if block_bytes <= 0:
        raise KernelError(f"block_bytes is {block_bytes}, and must be positive")
    settings = (
        block_bytes,
        require_id("sync id", node.attribute("sync_id", 0), EVENT_IDS),
        int(node.attribute("comm_block_offset", 0)),
        int(node.attribute("queue_num", 1)),
    )
    room, automatic = type.rows * type.cols * type.element.size, group in (-1, (1 << 32) - 1)

    def step(core: AICore, tile: Tile, workspace: Buffer) -> Ops:
        scratch, own = tile.pointer._replace(name=SCRATCH), core.block if automatic else group
        session = Session(workspace.pointer, scratch, room, own, *settings)
        yield from session.open(core, node.site)
        return session

    return step


@ops.value("pto.make_prefetch_async_context", rules=(workspace_of_bytes,))
def make_prefetch_context(node: Node) -> Step:
    """Make a prefetch context, which is a session that the first prefetch opens."""
    require_route(node, "gm")

    def step(core: AICore, workspace: Buffer) -> Session:
        scratch = Pointer(core.space("ub"), 0, SCRATCH), _PREFETCH_SCRATCH_BYTES
        return Session(workspace.pointer, *scratch, core.block, _PREFETCH_BLOCK_BYTES)

    return step


@ops.value("pto.get_prefetch_async_session")
def get_prefetch_session(node: Node) -> Step:
    return lambda core, context: context


@ops.sequence("pto.tprefetch_async", rules=(tensor_views,))
def tprefetch_async(node: Node) -> Step:
    """Bring a view into L2, without changing any data."""
    static_view(node, 0)

    def step(core: AICore, view: View, session: Session) -> Ops:
        if not (session.queues or session.fault):
            yield from session.open(core, node.site)
        blocks = Blocks.of(0, view.base.address, _size(view), session.block_bytes)
        blocks = blocks._replace(opcode=records.PREFETCH)
        if fault := _why_not(session, blocks, view):
            return _fail(core, node.site, "warning", fault)
        return (yield from _post(core, node.site, session, blocks))

    return step


@ops.sequence("pto.comm.tget_async", "pto.comm.tput_async", rules=(tensor_views,))
def copy_async(node: Node) -> Step:
    """Post a copy. A5's engine cannot write to a peer, so its puts use the scratch tile."""
    require_alike(node, static_view(node, 0), static_view(node, 1))
    generation = records.GENERATIONS[node.machine["generation"]]
    site, is_soft = node.site, "tput" in node.name and not generation.remote_writes

    def step(core: AICore, target: View, source: View, session: Session) -> Ops:
        to, start = (view.base.address + session.offset for view in (target, source))
        size = _size(source)
        blocks = Blocks.of(to, start, size, session.block_bytes)
        if fault := _why_not(session, None if is_soft else blocks, target, source):
            return _fail(core, site, "error", fault)
        if not is_soft:
            return (yield from _post(core, site, session, blocks))
        stage = session.scratch, session.scratch_bytes, session.sync_id
        yield from relay(core, site, byte_chunks(target.base, source.base, size, *stage))
        return Event()

    return step


def _size(view: View) -> int:
    return prod(view.shape) * view.element.size


def _why_not(session: Session, blocks: Blocks | None, *views: View) -> str | None:
    """The reason that pto-isa would drop a post for."""
    for view in views:
        if any(access.dims for access in view.window().accesses("read")):
            return f"{view.base.name} is not contiguous"
    if blocks is None:
        return None
    if not session.queues:
        return session.fault or "its session has not been opened by a prefetch"
    needed, depth = len(blocks.starts[:: session.width]) + 1, session.queues[0].depth
    return f"it needs {needed} entries of a ring of {depth}" if needed > depth else None


def _fail(core: AICore, site: Site, severity: Severity, fault: str) -> Event:
    message = f"{site.name} does nothing, yet a wait for its event returns true: {fault}"
    core.device.report(Finding("failed-post", severity, message, (site.location,)))
    return Event()


def _post(core: AICore, site: Site, session: Session, blocks: Blocks) -> Ops:
    """Deal the blocks out to the queues. Every queue used so far then reports the post's id."""
    _require_live(core, site, session)
    used = session.queues[: len(blocks.starts)]
    event = Event(session.last.post + 1, max(session.last.queues, len(used)))
    if event.post > POST_IDS_PER_GROUP:
        yield from _wait(site, session, Event(event.post - POST_IDS_PER_GROUP, session.last.queues))
    session.last, post_id = event, session.id_word(event.post)
    yield store(site, post_id, event.post)
    for index, queue in enumerate(used):
        share = blocks._replace(starts=blocks.starts[index :: session.width])
        yield from queue.write(site, share, records.USUAL_QOS)
    yield from _ring(core, site, session, used)
    for index, queue in enumerate(session.queues[: event.queues]):
        mark = Blocks.of(session.done_word(index).address, post_id.address, U64.size, U64.size)
        yield from queue.write(site, mark, records.USUAL_QOS)
    yield from _ring(core, site, session, session.queues[: event.queues])
    return event


def _last_posts(core: AICore) -> dict[int, tuple[Session, Site]]:
    """Make the record of a core's last post to each group, by its first doorbell's address."""
    return {}


def _require_live(core: AICore, site: Site, session: Session) -> None:
    """Refuse a post by a session whose cached tails another session has left stale."""
    queue, posts = session.queues[0], core.state(_last_posts)
    other, other_site = posts.get(queue.doorbell.address, (session, site))
    if other is not session and queue.is_stale:
        raise KernelError(
            f"another session has posted to group {session.group} since this one was built",
            site.location.labelled("posts with a stale tail"),
            other_site.location.labelled("the other session posts"),
            kind="shared-channel",
            hint="give each session its own channel_group_idx; a prefetch takes the block's",
        )
    posts[queue.doorbell.address] = session, site


def _ring(core: AICore, site: Site, session: Session, queues: Sequence[Queue]) -> Ops:
    word = session.scratch.window(U32)
    for queue in queues:
        yield Barrier(site, SCALAR)
        yield store(site, word, queue.tail)
        yield from queue.publish(site)
        yield DoorbellCopy(site, word, queue.doorbell)
        yield from hand_over(core, site, "MTE3", "MTE2", session.sync_id)


def _reached(words: Sequence[Window], event: Event) -> bool:
    return all(int(word.load()) >= event.post for word in words)


def _wait(site: Site, session: Session, event: Event) -> Ops:
    """Wait for an event, and play out the last poll: a read into the scratch, and a barrier."""
    words = [session.done_word(queue) for queue in range(event.queues)]
    if not words:
        return
    awaited = f"post {event.post} of its session to complete"
    watched = [access for word in words for access in word.accesses("read")]
    ready, accepts = partial(_reached, words, event), partial(operator.le, event.post)
    remedy = "wait with the session that posted it" if event.post > session.last.post else None
    yield Poll(site, ready, awaited, watched, accepts=accepts, remedy=remedy)
    scratch, work = session.scratch.window(U64), Transfer("gm", "ub", U64.size)
    for word in words:
        keep = partial(scratch.store, int(word.load()))
        yield Action(site, keep, scratch.accesses("write"), work, "MTE2")
        yield Barrier(site, SCALAR)


@ops.sequence("pto.comm.wait_async_event")
def wait_async_event(node: Node) -> Step:
    def step(core: AICore, event: Event, session: Session) -> Ops:
        yield from _wait(node.site, session, event)
        return 1

    return step


@ops.issue("pto.comm.test_async_event", loads=True)
def test_async_event(node: Node) -> Step:
    latency = node.machine["transfer.gm_ub.latency"]

    def step(core: AICore, event: Event, session: Session) -> Op:
        words = [session.done_word(queue) for queue in range(event.queues)]
        watched = [access for word in words for access in word.accesses("read")]
        work = lasting(latency * len(words))
        return Action(node.site, lambda: int(_reached(words, event)), watched, work)

    return step
