"""Says why one op will never go on, and what would fix it."""

from typing import NamedTuple

from npusim.analysis.deadlock.graph import WaitGraph, too_early
from npusim.analysis.wording import listed, plural
from npusim.core.location import Location
from npusim.core.op import Op
from npusim.core.sync import Counter, Meeting, Peer, Poll, Signal, Wait


class Cause(NamedTuple):
    """The part of a finding that depends on what is awaited."""

    text: str
    """What follows the name of the unit in a sentence."""
    hint: str
    evidence: tuple[Location, ...] = ()


def awaited(op: Op) -> str:
    """What a stuck op waits for, in a few words."""
    if isinstance(op, Poll):
        return op.awaited
    if not isinstance(op, Wait):
        full = isinstance(op, Signal) and op.targets and not op.after
        return f"{op.detail()} to clear" if full else "earlier work"
    what = {"queue": "an entry from ", "credit": "a free slot in "}.get(op.counter.kind, "")
    return what + op.counter.name


def cause(op: Op, graph: WaitGraph) -> Cause:
    """The diagnosis of a root op."""
    if meeting := graph.meeting(op):
        return _unmet(op, meeting, graph)
    if isinstance(op, Signal) and op.targets:
        return _doubled(op.targets[0])
    if not isinstance(op, Wait):
        hint = "check that some core makes this write, at this address, before it waits or ends"
        return Cause(f"waits for {awaited(op)}, and no core that could write it can move", hint)
    if op.counter.kind == "flag":
        return _flag(op, graph)
    return _buffer(op) if op.counter.kind == "buffer" else _unsent(op, graph)


def _tally(wait: Wait) -> str:
    counter = wait.counter
    return f"{plural(counter.posted, 'set')} and {plural(counter.taken, 'wait')} so far"


def _flag(wait: Wait, graph: WaitGraph) -> Cause:
    counter = wait.counter
    source, target, event = counter.key
    flag = f"pto.set_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]"
    text = f"waits for {counter.name}, which has had {_tally(wait)}"
    hint, evidence = f"make sure that every path to this wait runs one {flag} first", []
    if queued := graph.queued(counter):
        where = queued[0].site.location
        text += f"; its next set, at {where.brief}, is queued behind work that needs this wait"
        evidence.append(where.labelled(f"{source} never gets to this set"))
        if too_early(wait) and wait.trip:
            hint = f"if the flag says that a buffer is free, put {flag} before the loop"
    elif counter.last_set:
        evidence.append(counter.last_set.site.location.labelled("its last set, already taken"))
    return _with_near_miss(wait, Cause(text, hint, tuple(evidence)))


def _with_near_miss(wait: Wait, plain: Cause) -> Cause:
    """Add the set that nobody waits for and that differs least from what is awaited."""
    wanted = wait.counter

    def distance(other: Counter) -> int:
        swapped = other.key[1::-1] == wanted.key[:2]
        differences = [a != b for a, b in zip(other.key, wanted.key, strict=True)]
        return sum(differences) - swapped

    spare = [
        other
        for other in wanted.core.counters
        if other.kind == wanted.kind and other is not wanted and other.tokens
        if (other.sets if other.local else other.posted) > other.tickets and distance(other) <= 1
    ]
    nearest = min(spare, key=distance, default=None)
    if nearest is None:
        return plain
    stray = next(iter(nearest.tokens.values()))[-1].site.location
    text = f"{plain.text}; {stray.brief} sets {nearest.name}, which nothing waits for"
    hint = f"if the two are a pair, make them name the same flag; if not, {plain.hint}"
    return Cause(text, hint, (stray.labelled(f"sets {nearest.name}"), *plain.evidence))


def _doubled(counter: Counter) -> Cause:
    earlier = [signal for token in counter.tokens.values() for signal in token]
    evidence = tuple(each.site.location.labelled("the flag is still raised") for each in earlier)
    text = f"sets {counter.name} while it is still raised, and no wait can clear it"
    hint = "a flag is one bit; wait for it between the two sets, or use another event id"
    return Cause(text, hint, evidence)


def _buffer(wait: Wait) -> Cause:
    counter, holder = wait.counter, wait.counter.last_taker
    text = f"waits for {counter.name}"
    if holder is None:
        return Cause(text, "release each pto.get_buf with a pto.rls_buf")
    where = holder.site.location
    text += f", which {holder.unit} took at {where.brief} and has not released"
    hint = (
        f'put pto.rls_buf "PIPE_{holder.unit}", {counter.key[0]}, 0 after the work that it guards'
    )
    return Cause(text, hint, (where.labelled(f"{holder.unit} takes it here"),))


def _unsent(wait: Wait, graph: WaitGraph) -> Cause:
    counter = wait.counter
    senders = _whereabouts(wait, graph.absent(wait), graph)
    text = f"waits for {awaited(wait)}, after {_tally(wait)}; {senders}"
    hints = {
        "queue": "each pop needs a push; on A5 only vector 0 can pop from an unsplit pipe",
        "credit": "each entry needs a pop and a pto.tfree, on every core that consumes it",
    }
    hint = hints.get(counter.kind, "give each wait a set of the same id that does not depend on it")
    return _with_near_miss(wait, Cause(text, hint))


def _unmet(op: Op, meeting: Meeting, graph: WaitGraph) -> Cause:
    arrived, absent = [core.name for core in meeting.arrivals], graph.absent(op)
    if isinstance(op, Poll) and not arrived:
        return Cause(f"waits for {op.awaited}", "the workspace has to start as zeros")
    came = f" ({listed(sorted(arrived, key=lambda name: (len(name), name)))})" if arrived else ""
    text = f"waits for {awaited(op)}, which needs {plural(meeting.quorum, 'core')}"
    text += f"; {len(arrived)} arrived{came}"
    blocks = max(peer.block for peer in meeting.expected) + 1
    spans_launch = meeting.expected[0].block != meeting.expected[-1].block
    if graph.unstarted and spans_launch:
        started = blocks - graph.unstarted
        text += f", but {plural(graph.unstarted, 'block')} of {blocks} cannot start until one ends"
        return Cause(text, f"all must be on a core at once: launch at most {started} blocks")
    if meeting.quorum > len(meeting.expected):
        return Cause(f"{text}, and the launch has no more", "lower the count of cores in use")
    text += f", but {_whereabouts(op, absent, graph)}"
    hint = "every one of those cores has to get there equally often, even if it has no work"
    return _with_near_miss(op, Cause(text, hint)) if isinstance(op, Wait) else Cause(text, hint)


def _whereabouts(op: Op, peers: list[Peer], graph: WaitGraph) -> str:
    """What has become of the cores that should have signalled."""
    states: dict[tuple[str, str], list[str]] = {}
    for peer in peers:
        states.setdefault(_state(peer, op.core.rank, graph), []).append(peer.name)
    return listed([f"{listed(names)} {verbs[len(names) > 1]}" for verbs, names in states.items()])


def _state(peer: Peer, rank: int, graph: WaitGraph) -> tuple[str, str]:
    """In the singular and the plural."""
    if unit := graph.issuing(peer, rank):
        where = graph.head(unit).site.location.brief
        return f"is stuck at {where}", f"are stuck at {where}"
    if graph.left_out(peer, rank):
        return "does not run in this launch", "do not run in this launch"
    return "has reached the end of its program", "have reached the end of their programs"
