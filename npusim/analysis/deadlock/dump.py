"""The state of a hung machine: its queues and who waits for whom, with like cores folded."""

from collections.abc import Hashable, Iterable

from npusim.analysis.deadlock.causes import awaited
from npusim.analysis.deadlock.graph import WaitGraph
from npusim.base.finding import Table, WaitFor
from npusim.core.launch import Stall
from npusim.core.op import Core, Op

_SHOWN_OF_A_QUEUE = 4


def dump(graph: WaitGraph) -> tuple[Table, tuple[WaitFor, ...]]:
    """Make the table of stalled queues, and the edges of the wait-for graph."""
    names = _folded_names(graph.stalls.values())
    return _queues(graph, names), _edges(graph, names)


def _folded_names(stalls: Iterable[Stall]) -> dict[Core, str]:
    """Name each core, with one shared name for cores whose pipes are stuck at the same lines."""
    heads: dict[Core, list[Hashable]] = {}
    for core, unit, queue in stalls:
        heads.setdefault(core, []).append((unit, queue[0].site.location.key))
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
    """Give an op's name without its dialect."""
    return op.site.name.split(".", 1)[-1]


def _need(head: Op, unit: str) -> str:
    return awaited(head) if head.unit == unit else f"room in the queue of {head.unit}"


def _edges(graph: WaitGraph, names: dict[Core, str]) -> tuple[WaitFor, ...]:
    edges = []
    for (core, unit), targets in graph.edges.items():
        head = graph.head((core, unit))
        for target in [f"{names[other]} {pipe}" for other, pipe in targets] or ["nobody"]:
            edges.append(WaitFor(f"{names[core]} {unit}", target, _need(head, unit)))
    return tuple(dict.fromkeys(edges))
