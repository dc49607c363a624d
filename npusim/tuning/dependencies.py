"""Finds tasks that wait for others whose data they do not use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import or_

from npusim.analysis.wording import listed
from npusim.base.bits import set_bits
from npusim.base.location import Location
from npusim.core.launch import Launch
from npusim.core.profile import Cause
from npusim.tuning.evidence import Evidence, Suspect, reaches_gm
from npusim.tuning.tape import Recording, merged

MAX_TASKS = 2000
"""The most tasks whose dependencies are examined, as each is compared with all before it."""

_Use = dict[tuple[object, bool], list[tuple[int, int]]]
"""The ranges that a task uses, by their buffer and by whether it writes them."""


def find(evidence: Evidence) -> Iterator[Suspect]:
    """Give the dependencies on the critical path that no data calls for."""
    result, launches = evidence.result, [state.launch for state in evidence.outcome.launches]
    if not 1 < len(result.tasks) <= MAX_TASKS or evidence.is_memory_bound:
        return
    path = [number for number in result.critical_tasks if result.tasks[number].blocks]
    ancestors, uses = _ancestors(launches), [_use(evidence, launch) for launch in launches]
    needs = _needs(launches, ancestors, uses)
    kept = _ancestors([replace(each, after=needs[each.number]) for each in launches])
    needless = [(a, b) for a, b in pairwise(path) if ancestors[b] >> a & 1 and not kept[b] >> a & 1]
    if not needless:
        return
    first, second = (launches[number] for number in needless[0])
    message = f"{second.label} waits for {first.label}, though neither writes what the other uses"
    if others := [launches[later].label for _, later in needless[1:]]:
        message += f", and likewise {listed(others)}"
    files = dict.fromkeys(launches[later].kernel for _, later in needless)
    cause = Cause(
        "needless-dependency",
        message,
        tuple(Location(path=path, label="waits needlessly") for path in files),
        "launch each task `after` only those whose data it uses",
    )
    tasks = result.tasks
    spans = [[(tasks[n].cycles or 0) + launches[n].latency for n in pair] for pair in needless]
    edit = partial(_loosened, needs, ancestors)
    yield Suspect(cause, sum(map(min, spans)), "keep only the dependencies on data", edit)


def _ancestors(launches: Sequence[Launch]) -> list[int]:
    """Give, for each task, a bit for each that has to end before it."""
    found: list[int] = []
    for launch in launches:
        found.append(0)
        for earlier in launch.after:
            found[-1] |= found[earlier] | 1 << earlier
    return found


def _use(evidence: Evidence, launch: Launch) -> _Use:
    """Find the bytes of GM that a task uses. Without its ops, it may write all of its buffers."""
    use: _Use = defaultdict(list)
    if evidence.recording:
        tapes = (
            tape for block in evidence.recording.blocks.get(launch.number, ()) for tape in block
        )
        for access in (each for tape in tapes for step in tape.steps for each in step.footprint()):
            if not access.space.on_chip:
                buffer = access.space.below(access.address)
                use[buffer, access.kind != "read"].append(access.extent)
    else:
        steps = (step for tape in evidence.all_samples for step in tape.steps if reaches_gm(step))
        gm = next((a.space for s in steps for a in s.footprint() if not a.space.on_chip), None)
        for address in launch.addresses if gm else ():
            use[gm and gm.below(address), True].append((0, 1 << 64))
    return {key: merged(extents) for key, extents in use.items()}


def _needs(
    launches: Sequence[Launch], ancestors: Sequence[int], uses: Sequence[_Use]
) -> list[list[int]]:
    """List for each task the earlier ones that it was behind, and shares data with.

    One that another of them already follows is left out.
    """
    needs: list[list[int]] = []
    reached: list[int] = []
    users: dict[object, int] = defaultdict(int)
    for number, (launch, use) in enumerate(zip(launches, uses, strict=True)):
        is_opaque = launch.when or not use  # What it waits for is not in its footprint.
        sharers = (users[buffer, wrote] for buffer, writes in use for wrote in _clashing(writes))
        left = ancestors[number] & (-1 if is_opaque else reduce(or_, sharers))
        needs.append([])
        reached.append(0)
        while left:
            earlier = left.bit_length() - 1
            if is_opaque or _conflict(use, uses[earlier]):
                needs[-1].append(earlier)
                reached[-1] |= reached[earlier] | 1 << earlier
            left &= ~(reached[-1] | 1 << earlier)
        for key in use:
            users[key] |= 1 << number
    return needs


def _clashing(writes: bool) -> tuple[bool, ...]:
    """Say whether each kind of access that a read or a write conflicts with is a write."""
    return (True, False) if writes else (True,)


def _conflict(one: _Use, other: _Use) -> bool:
    pairs = (
        extents + other.get((buffer, wrote), [])
        for (buffer, writes), extents in one.items()
        for wrote in _clashing(writes)
    )
    return any(len(merged(both)) < len(both) for both in pairs)


def _loosened(
    needs: Sequence[Sequence[int]], ancestors: Sequence[int], recording: Recording
) -> Recording:
    """Keep only the needed dependencies. A host still waits for all that it waited for."""
    script = [
        replace(each, after=needs[each.number])
        if isinstance(each, Launch)
        else sorted({n for task in each for n in (task, *set_bits(ancestors[task]))})
        if isinstance(each, Sequence)
        else each
        for each in recording.script
    ]
    return replace(recording, script=script)
