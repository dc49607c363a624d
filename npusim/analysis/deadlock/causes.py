"""Says why one op will never go on, and what would fix it."""

from typing import NamedTuple

from npusim.analysis.deadlock.graph import WaitGraph, too_early
from npusim.analysis.deadlock.near_miss import strays
from npusim.analysis.deadlock.tasks import holders
from npusim.analysis.wording import ONE_BIT, listed, set_flag
from npusim.base.location import Location
from npusim.base.text import plural
from npusim.core.op import SCALAR, Core, Op
from npusim.core.sync import Counter, Meeting, Peer, Poll, Signal, SyncCore, Wait


class Cause(NamedTuple):
    """The part of a finding that depends on what is awaited."""

    text: str
    """The words that follow the stuck unit's name in the message."""
    hint: str
    evidence: tuple[Location, ...] = ()


def awaited(op: Op) -> str:
    """Say in a few words what a stuck op waits for."""
    if is_rendezvous(op):
        return f"the other cores at {op.site.name}"
    if isinstance(op, Poll):
        return op.awaited
    if not isinstance(op, Wait):
        full = isinstance(op, Signal) and op.targets and not op.after
        return f"{op.detail()} to clear" if full else "earlier work"
    what = {"queue": "an entry from ", "credit": "a free slot in "}.get(op.counter.kind, "")
    return what + op.counter.name


def is_rendezvous(op: Op) -> bool:
    """Whether an instruction waits for a meeting that it has signalled itself."""
    if isinstance(op, Poll):
        return bool(op.arrival and not op.arrival.company)
    signal = op.counter.last_set if isinstance(op, Wait) else None
    return bool(signal and signal.meeting and signal.site is op.site)


def cause(op: Op, graph: WaitGraph) -> Cause:
    """Diagnose the op at the root of a deadlock."""
    if isinstance(op, Signal) and op.targets:
        return _doubled(op.targets[0])
    meeting = graph.meeting(op)
    if not isinstance(op, Wait):
        return _unmet(op, meeting, graph) if meeting else _unwritten(op)
    if op.counter.kind == "buffer":
        return _buffer(op)
    if op.counter.kind == "flag":
        plain = _flag(op, graph)
    elif op.counter.kind == "cross-core":
        plain = _unmet(op, meeting, graph) if meeting else _unsent(op, graph)
    elif apart := _ends_apart(op, graph):
        return apart
    else:
        plain = _empty_pipe(op, graph) if op.counter.kind == "queue" else _full_pipe(op, graph)
    return _with_near_miss(op, plain, graph)


def _unwritten(op: Op) -> Cause:
    if isinstance(op, Poll) and op.remedy:
        return Cause(f"waits for {op.awaited}", op.remedy)
    loads = [access.location for access in op.watched] if isinstance(op, Poll) else []
    now = f"; {op.describe()}" if isinstance(op, Poll) and op.describe else ""
    return Cause(
        f"waits for {awaited(op)}{now}, and no core that could write it can move",
        "check that some core makes this write, at this address, before it waits or ends",
        tuple(where.labelled("polls it") for where in loads if where),
    )


def _tally(wait: Wait) -> str:
    counter = wait.counter
    return f"{plural(counter.posted, 'set')} and {plural(counter.taken, 'wait')} so far"


def _flag(wait: Wait, graph: WaitGraph) -> Cause:
    counter = wait.counter
    source, flag = counter.key[0], set_flag(*counter.key)
    text = f"waits for {counter.name}, which has had {_tally(wait)}"
    hint, evidence = f"make sure that every path to this wait runs one {flag} first", []
    if queued := graph.queued(counter):
        where = queued[0].site.location
        text += f"; its next set, at {where.brief}, is queued behind work that needs this wait"
        evidence.append(where.labelled(f"{source} never gets to this set"))
        if too_early(wait) and wait.trip:
            hint = f"put {flag} before the loop, if the flag says that a buffer is free"
    elif counter.last_set:
        evidence.append(counter.last_set.site.location.labelled("its last set, already taken"))
    if wait.unit == SCALAR:
        hint += "; a wait on S stops the program, so a later set is never issued"
    taker = counter.last_taker
    if taker and taker.site is not wait.site:
        text += f"; the wait at {taker.site.location.brief} took its last set"
        evidence.append(taker.site.location.labelled("takes its last set"))
    return Cause(text, hint, tuple(evidence))


def _with_near_miss(wait: Wait, plain: Cause, graph: WaitGraph) -> Cause:
    found = strays(wait, graph)
    if not found:
        return plain
    nearest = found[0]
    text = f"{plain.text}; {nearest.location.brief} sets {nearest.target}, which nothing waits for"
    hint = f"if the two are a pair, make them name the same flag; if not, {plain.hint}"
    places = [stray.location.labelled(f"sets {stray.target}") for stray in found]
    return Cause(text, hint, (places[0], *plain.evidence, *places[1:]))


def _doubled(counter: Counter) -> Cause:
    earlier = [signal for token in counter.tokens.values() for signal in token]
    evidence = tuple(each.site.location.labelled("the flag is still raised") for each in earlier)
    text = f"sets {counter.name} while it is still raised, and no wait can clear it"
    return Cause(text, ONE_BIT, evidence)


def _buffer(wait: Wait) -> Cause:
    counter, holder = wait.counter, wait.counter.last_taker
    text = f"waits for {counter.name}"
    if holder is None:
        return Cause(text, "release each pto.get_buf with a pto.rls_buf")
    where = holder.site.location
    text += f", which {holder.unit} took at {where.brief} and has not released"
    release = f'pto.rls_buf "PIPE_{holder.unit}", {counter.key[0]}, 0'
    hint = f"put {release} after the work that it guards, and before the id is taken again"
    return Cause(text, hint, (where.labelled(f"{holder.unit} takes it here"),))


def _unsent(wait: Wait, graph: WaitGraph) -> Cause:
    text = f"waits for {awaited(wait)}, after {_tally(wait)}; {_whereabouts(wait, graph)}"
    hint = "give each wait a set of the same id that does not depend on it"
    return Cause(text, hint, _place_of(wait.counter.last_set, "its last set"))


def _ends_apart(wait: Wait, graph: WaitGraph) -> Cause | None:
    """Diagnose a pipe whose two ends are set up on different buffers, if this is one.

    Its consumer then has two queues of one name: one only pushed to, and one only popped from.
    """
    queues = _queues(wait)
    pushes = [each.last_set for each in queues if each.last_set and not each.tickets]
    pops = [pop for each in queues if not each.sets for pop in graph.waiting(each)]
    if not (pushes and pops):
        return None
    text = f"waits for {awaited(wait)}, whose two ends are set up on different buffers"
    hint = "give both ends the same consumer buffer, and the same slots in GM if it has those"
    places = pushes[0].site.location.labelled("pushes"), pops[0].site.location.labelled("pops")
    return Cause(text, hint, places)


def _queues(wait: Wait) -> list[Counter]:
    """The consumers' counts of the entries in the pipe that a wait is on."""
    counter = wait.counter
    consumers = [counter.core] if counter.kind == "queue" else counter.senders
    return [
        each
        for core in consumers
        if isinstance(core, SyncCore)
        for each in core.counters
        if each.kind == "queue" and each.name == counter.name
    ]


def _empty_pipe(wait: Wait, graph: WaitGraph) -> Cause:
    popped = plural(wait.counter.taken, "pop")
    text = f"waits for {awaited(wait)}, after {popped}; {_whereabouts(wait, graph)}"
    hint = "each pop needs a push; on A5 only vector 0 can pop from an unsplit pipe"
    return Cause(text, hint, _place_of(wait.counter.last_set, "the last push"))


def _full_pipe(wait: Wait, graph: WaitGraph) -> Cause:
    queues = _queues(wait)
    text = f"waits for {awaited(wait)}"
    hint = "each entry needs a pop and a pto.tfree, on every core that consumes it"
    if not queues:
        return Cause(f"{text}; {_whereabouts(wait, graph)}", hint)
    slowest = min(queues, key=lambda queue: queue.taken)
    text += f", after {plural(slowest.taken, 'pop')} of the {slowest.posted} pushed"
    last_pop = _place_of(slowest.last_taker, f"the last pop of {slowest.core.name}")
    return Cause(f"{text}; {_whereabouts(wait, graph)}", hint, last_pop)


def _place_of(op: Op | None, label: str) -> tuple[Location, ...]:
    return (op.site.location.labelled(label),) if op else ()


def _unmet(op: Op, meeting: Meeting, graph: WaitGraph) -> Cause:
    arrived = [core.name for core in meeting.arrivals]
    if isinstance(op, Poll) and not arrived:
        hint = "the workspace has to start as zeros, and always serve the same number of cores"
        return Cause(f"waits for {op.awaited}", hint)
    came = f" ({listed(sorted(arrived, key=lambda name: (len(name), name)))})" if arrived else ""
    text = f"waits for {awaited(op)}, which needs {plural(meeting.quorum, 'core')}"
    text += f"; {len(arrived)} arrived{came}"
    blocks = max(peer.block for peer in meeting.expected) + 1
    spans_launch = meeting.expected[0].block != meeting.expected[-1].block
    state = graph.launches[op.core.launch]
    if (unstarted := state.launch.blocks - state.started) and spans_launch:
        text += f", but {plural(unstarted, 'block')} of {blocks} cannot start until one ends"
        if op.core.task and blocks <= state.launch.slots:
            text += f", as other cores are held by {listed(holders(graph.launches, state))}"
            return Cause(text, "all must be on a core at once: launch it with together=True")
        most = min(blocks - 1, state.launch.slots)
        return Cause(text, f"all must be on a core at once: launch at most {most} blocks")
    if meeting.quorum > len(meeting.expected):
        return Cause(f"{text}, and the launch has no more", "lower the count of cores in use")
    text += f", but {_whereabouts(op, graph)}"
    hint = "every one of those cores has to get there equally often, even if it has no work"
    if any(graph.left_out(peer, op.core) for peer in meeting.expected):
        hint = "wait only for the kinds of core that the kernel runs on"
    signals = [signal for signal, *_ in meeting.arrivals.values()]
    places = [each.site.location.labelled(f"{each.core.name} arrives") for each in signals]
    return Cause(text, hint, tuple(places))


def _whereabouts(op: Op, graph: WaitGraph) -> str:
    """Say what has become of the cores that should have signalled."""
    states: dict[tuple[str, str], list[str]] = {}
    for peer in graph.absent(op):
        states.setdefault(_state(peer, op.core, graph), []).append(peer.name)
    return listed([f"{listed(names)} {verbs[len(names) > 1]}" for verbs, names in states.items()])


def _state(peer: Peer, waiter: Core, graph: WaitGraph) -> tuple[str, str]:
    """Word what has become of a peer, in the singular and in the plural."""
    if unit := graph.issuing(peer, waiter):
        where = graph.head(unit).site.location.brief
        return f"is stuck at {where}", f"are stuck at {where}"
    if graph.left_out(peer, waiter):
        return "does not run in this launch", "do not run in this launch"
    return "has reached the end of its program", "have reached the end of their programs"
