"""Says what the tasks of a hung chip wait for, and which of them could have ended the hang."""

from collections.abc import Sequence
from dataclasses import replace

from npusim.analysis.deadlock.graph import WaitGraph
from npusim.analysis.wording import listed
from npusim.base.finding import Finding, Table, WaitFor
from npusim.base.text import plural
from npusim.core.launch import LaunchState
from npusim.core.op import Op
from npusim.core.sync import Poll

_MAX_ROWS = 20
_CORES = {"cube": "cube core", "vector": "vector core", "cluster": "cluster"}


def across_tasks(finding: Finding, stuck: Op, graph: WaitGraph) -> Finding:
    """Add the unfinished tasks to a deadlock's finding, and name one that a poll waits for."""
    states = graph.launches
    left = [state for state in states if not state.done]
    rows = tuple(
        (each.launch.label, each.launch.blocks, each.started - each.ended, _need(each, states))
        for each in left[:_MAX_ROWS]
    )
    title = "unfinished tasks" + f", the first {_MAX_ROWS} of {len(left)}" * (len(left) > _MAX_ROWS)
    table = Table(title, ("task", "blocks", "running", "waits for"), rows)
    edges = [
        WaitFor(each.launch.label, states[number].launch.label, "its end")
        for each in left[:_MAX_ROWS]
        for number in each.launch.after
        if not states[number].done
    ]
    finding = replace(finding, tables=(*finding.tables, table), graph=(*finding.graph, *edges))
    writer = _unstarted_writer(stuck, left)
    if writer is None:
        return finding
    poller, label = states[stuck.core.launch].launch.label, writer.launch.label
    message = f"{finding.message}; {label} takes that buffer too, but waits for "
    hint = f"if {label} makes the write, run it before {poller}"
    hint += ", or let the two be independent" if writer.awaiting else ", or leave cores for both"
    return replace(finding, message=message + _need(writer, states), hint=hint)


def holders(states: Sequence[LaunchState], but: LaunchState) -> list[str]:
    """Name the other tasks that occupy cores which a task could use."""
    kind = but.launch.occupies
    return [
        each.launch.label
        for each in states
        if each.started > each.ended and each is not but
        if kind == each.launch.occupies or "cluster" in (kind, each.launch.occupies)
    ]


def _need(state: LaunchState, states: Sequence[LaunchState]) -> str:
    launch = state.launch
    if state.awaiting:
        earlier = [states[number] for number in launch.after]
        return f"the end of {listed([each.launch.label for each in earlier if not each.done])}"
    if state.started == launch.blocks:
        return "its stuck blocks"
    cores = plural(launch.blocks - state.started, _CORES[launch.occupies])
    return f"{cores}, held by {listed(holders(states, state)) or 'its own blocks'}"


def _unstarted_writer(stuck: Op, left: Sequence[LaunchState]) -> LaunchState | None:
    """Find the first task that has not started, and was given a buffer that an op polls."""
    watched = stuck.watched if isinstance(stuck, Poll) and not stuck.arrival else ()
    for state in left:
        for access in () if state.started else watched:
            buffer = access.space.below(access.address)
            if any(access.space.below(each) is buffer for each in state.launch.addresses):
                return state
    return None
