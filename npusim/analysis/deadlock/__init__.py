"""Says why nothing can move on the AICore: the root of the wait-for graph, and the queues."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from npusim.analysis.deadlock.causes import cause, is_rendezvous
from npusim.analysis.deadlock.dump import dump
from npusim.analysis.deadlock.graph import Unit, WaitGraph, lacks_slot
from npusim.analysis.deadlock.tasks import across_tasks
from npusim.base.finding import Finding
from npusim.base.location import Location, LocationKey
from npusim.base.text import plural
from npusim.core.launch import Outcome
from npusim.core.op import Op, iteration
from npusim.core.sync import Poll, Wait
from npusim.machines import Machine

_MAX_PLACES = 5


def explain_deadlock(outcome: Outcome, machine: Machine) -> list[Finding]:
    """Make one finding for each distinct root, folding cores that are stuck in the same way."""
    graph = WaitGraph(outcome)
    roots = graph.roots()
    # Any core might have answered a poll, so the polls are one root, and only if nothing else is.
    if others := [root for root in roots if not _only_polls(root, graph)]:
        roots = others
    elif roots:
        roots = [[unit for root in roots for unit in root]]
    alike: dict[Hashable, list[list[Unit]]] = {}
    for root in roots:
        alike.setdefault(_lines(op.site.location for op in graph.culprits(root)), []).append(root)
    queues, edges = dump(graph)
    findings: dict[Hashable, Finding] = {}
    for group in alike.values():  # both ends of a pipe can be roots that name the same lines
        finding = replace(_finding(group, graph), tables=(queues,), graph=edges)
        if (first := graph.culprits(group[0])[0]).core.task:
            finding = across_tasks(finding, first, graph)
        findings.setdefault(_lines(finding.locations), finding)
    unexplained = Finding("deadlock", "error", f"nothing can move on {machine.name}")
    return list(findings.values()) or [unexplained]


def _lines(locations: Iterable[Location]) -> Hashable:
    return frozenset(where.key for where in locations)


def _only_polls(root: Sequence[Unit], graph: WaitGraph) -> bool:
    return all(isinstance(op, Poll) and not op.arrival for op in map(graph.head, root))


def _finding(roots: list[list[Unit]], graph: WaitGraph) -> Finding:
    """Word the first of several roots that are stuck at the same lines."""
    culprits = graph.culprits(roots[0])
    first = culprits[0]
    text, hint, evidence = cause(first, graph)
    message = f"{first.unit} of {first.core.name} {text}"
    cores = {op.core for root in roots for op in graph.culprits(root) if op.site is first.site}
    if len(cores) > 1:
        message += f"; the same holds for {plural(len(cores) - 1, 'other core')}"
    if _is_mutual(first, culprits):
        hint = "these cores wait for each other: one side has to signal before it waits"
    places: dict[LocationKey, Location] = {}
    for where in (*map(_stuck, culprits), *evidence, *map(_stuck, _cycle(first, roots[0], graph))):
        places.setdefault(where.key, where)
    return Finding("deadlock", "error", message, tuple(places.values())[:_MAX_PLACES], hint)


def _is_mutual(first: Op, culprits: Sequence[Op]) -> bool:
    """Whether cores wait for each other at different lines, and the cause has no better advice."""
    if isinstance(first, Poll) or lacks_slot(first) or is_rendezvous(first):
        return False
    return any(op.core is not first.core and op.site is not first.site for op in culprits)


def _cycle(first: Op, root: Sequence[Unit], graph: WaitGraph) -> list[Wait]:
    """List the waits of a root's cycle.

    There is none if the first wait's set was never issued, since the rest only queue behind it.
    """
    if isinstance(first, Wait) and first.counter.local and not graph.queued(first.counter):
        return []
    return [op for op in map(graph.head, root) if isinstance(op, Wait)]


def _stuck(op: Op) -> Location:
    return op.site.location.labelled(f"{op.unit} of {op.core.name} is stuck{iteration(op.trip)}")
