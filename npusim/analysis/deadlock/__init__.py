"""Says why nothing can move on the AICore: the root of the wait-for graph, and the queues."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from npusim.analysis.deadlock.causes import cause, is_rendezvous
from npusim.analysis.deadlock.dump import dump
from npusim.analysis.deadlock.graph import Unit, WaitGraph, lacks_slot
from npusim.analysis.wording import iteration, plural
from npusim.core.finding import Finding
from npusim.core.launch import Outcome
from npusim.core.location import Location
from npusim.core.op import Op
from npusim.core.sync import Poll, Wait
from npusim.machines import Machine

_MAX_PLACES = 5


def explain_deadlock(outcome: Outcome, machine: Machine) -> list[Finding]:
    """One finding for each distinct root. Cores that are stuck in the same way are folded."""
    graph = WaitGraph(outcome)
    roots = graph.roots()
    # Any core might have answered a poll, so a poll is a root only if nothing else is.
    roots = [root for root in roots if not _only_polls(root, graph)] or roots
    alike: dict[Hashable, list[list[Unit]]] = {}
    for root in roots:
        lines = frozenset(op.site.location.line for op in graph.culprits(root))
        alike.setdefault(lines, []).append(root)
    queues, edges = dump(graph)
    by_places: dict[Hashable, Finding] = {}
    for group in alike.values():
        finding = replace(_finding(group, graph), tables=(queues,), graph=edges)
        by_places.setdefault(frozenset(where.line for where in finding.locations), finding)
    return list(by_places.values()) or [
        Finding("deadlock", "error", f"nothing can move on {machine.name}")
    ]


def _only_polls(root: Sequence[Unit], graph: WaitGraph) -> bool:
    return all(isinstance(op, Poll) and not op.arrival for op in map(graph.head, root))


def _finding(roots: list[list[Unit]], graph: WaitGraph) -> Finding:
    culprits = graph.culprits(roots[0])
    first = culprits[0]
    text, hint, evidence = cause(first, graph)
    message = f"{first.unit} of {first.core.name} {text}"
    here = [op for root in roots for op in graph.culprits(root) if op.site is first.site]
    if others := len({op.core for op in here}) - 1:
        message += f"; the same holds for {plural(others, 'other core')}"
    mutual = any(op.core is not first.core and op.site is not first.site for op in culprits)
    if mutual and not (lacks_slot(first) or is_rendezvous(first)):
        hint = "these cores wait for each other: one side has to signal before it waits"
    cycle = [op for op in map(graph.head, roots[0]) if isinstance(op, Wait)]
    if isinstance(first, Wait) and first.counter.local and not graph.queued(first.counter):
        cycle = []  # its set was never issued, so the other waits only queue behind it
    places: dict[int | None, Location] = {}
    for where in (*map(_stuck, culprits), *evidence, *map(_stuck, cycle)):
        places.setdefault(where.line, where)
    shown = tuple(places.values())[:_MAX_PLACES]
    return Finding("deadlock", "error", message, shown, hint)


def _stuck(op: Op) -> Location:
    return op.site.location.labelled(f"{op.unit} of {op.core.name} is stuck{iteration(op.trip)}")
