"""Says why nothing can move on the AICore: the root of the wait-for graph, and the queues."""

from collections.abc import Hashable, Sequence

from npusim.analysis.deadlock.causes import awaited, cause
from npusim.analysis.deadlock.graph import Unit, WaitGraph
from npusim.analysis.wording import iteration, plural
from npusim.core.finding import Finding, Table, WaitFor
from npusim.core.launch import Outcome, Stall
from npusim.core.location import Location
from npusim.core.op import Core, Op
from npusim.core.sync import Poll, Wait
from npusim.machines import Machine

_MAX_PLACES = 5
_SHOWN_OF_A_QUEUE = 4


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
    names = _folded_names(outcome.stalls)
    evidence = (_queues(graph, names),), _edges(graph, names)
    findings = [_finding(group, graph, *evidence) for group in alike.values()]
    return findings or [Finding("deadlock", "error", f"nothing can move on {machine.name}")]


def _only_polls(root: Sequence[Unit], graph: WaitGraph) -> bool:
    return all(isinstance(op, Poll) and not op.meeting for op in map(graph.head, root))


def _finding(
    roots: list[list[Unit]], graph: WaitGraph, tables: tuple[Table], edges: tuple[WaitFor, ...]
) -> Finding:
    culprits = graph.culprits(roots[0])
    first = culprits[0]
    text, hint, evidence = cause(first, graph)
    message = f"{first.unit} of {first.core.name} {text}"
    here = [op for root in roots for op in graph.culprits(root) if op.site is first.site]
    if others := len({op.core for op in here}) - 1:
        message += f"; the same holds for {plural(others, 'other core')}"
    mutual = any(op.core is not first.core and op.site is not first.site for op in culprits)
    if mutual and not (isinstance(first, Wait) and first.counter.kind == "credit"):
        hint = "these cores wait for each other: one side has to signal before it waits"
    never_set = isinstance(first, Wait) and first.counter.local and not graph.queued(first.counter)
    cycle = [op for op in map(graph.head, roots[0]) if isinstance(op, Wait) and not never_set]
    places: dict[int | None, Location] = {}
    for where in (*map(_stuck, culprits), *evidence, *map(_stuck, cycle)):
        places.setdefault(where.line, where)
    shown = tuple(places.values())[:_MAX_PLACES]
    return Finding("deadlock", "error", message, shown, hint, tables, graph=edges)


def _stuck(op: Op) -> Location:
    return op.site.location.labelled(f"{op.unit} of {op.core.name} is stuck{iteration(op.trip)}")


def _folded_names(stalls: Sequence[Stall]) -> dict[Core, str]:
    """Cores whose pipes are all stuck at the same lines share a name."""
    heads: dict[Core, list[Hashable]] = {}
    for core, unit, queue in stalls:
        heads.setdefault(core, []).append((unit, queue[0].site.location.line))
    alike: dict[Hashable, list[Core]] = {}
    for core, places in heads.items():
        alike.setdefault((core.kind, frozenset(places)), []).append(core)
    return {
        core: cores[0].name + (f" and {len(cores) - 1} more" if cores[1:] else "")
        for cores in alike.values()
        for core in cores
    }


def _queues(graph: WaitGraph, names: dict[Core, str]) -> Table:
    rows = {}
    for core, unit, (head, *rest) in graph.stalls.values():
        if (core, unit) in graph.edges and (names[core], unit) not in rows:
            behind = [f"{_short(op)} {op.site.location.line}" for op in rest[:_SHOWN_OF_A_QUEUE]]
            behind += [f"{len(rest) - len(behind)} more"] if len(rest) > len(behind) else []
            stuck = f"{_short(head)} {head.site.location.line}"
            rows[names[core], unit] = names[core], unit, stuck, _need(head, unit), ", ".join(behind)
    columns = ("core", "pipe", "op and line", "waits for", "queued behind it")
    return Table("queues", columns, tuple(rows.values()))


def _short(op: Op) -> str:
    return op.site.name.removeprefix("pto.")


def _need(head: Op, unit: str) -> str:
    return awaited(head) if head.unit == unit else f"room in the queue of {head.unit}"


def _edges(graph: WaitGraph, names: dict[Core, str]) -> tuple[WaitFor, ...]:
    edges = []
    for (core, unit), targets in graph.edges.items():
        head = graph.head((core, unit))
        for target in [f"{names[other]} {pipe}" for other, pipe in targets] or ["nobody"]:
            edges.append(WaitFor(f"{names[core]} {unit}", target, _need(head, unit)))
    return tuple(dict.fromkeys(edges))
