"""The rules for a whole pipe: its ends pair up and agree, and its cross-core ids fit."""

from collections import defaultdict
from collections.abc import Sequence

from npusim.isa.pto.ir.pipes import IDS_PER_DIRECTION, PipeEnd, number, whole_pipes
from npusim.isa.pto.ops.sync.core_ids import IDS
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.verify.pipes.fixpipe import check_pair
from npusim.isa.pto.verify.pipes.survey import Faults

Pipe = Sequence[PipeEnd]


def check(ends: Sequence[PipeEnd]) -> Faults:
    """Check all the pipes of a file."""
    pipes = whole_pipes(ends)
    for pipe in pipes:
        yield from _pairing(pipe)
        yield from _agreement(pipe)
        yield from _sharing(pipe)
    yield from _ids([pipe for pipe in pipes if pipe[0].keys])


def _pairing(pipe: Pipe) -> Faults:
    first = pipe[0]
    if not first.buffers or (first.flag_base is not None and not first.keys):
        return
    if not first.keys:
        yield first.op, "needs a reserved or imported buffer, by which ptoas finds the other end"
    elif len(pipe) != 2 or first.function is pipe[1].function:
        others = ", ".join(f"line {end.op.location.line}" for end in pipe[1:]) or "none"
        yield (
            first.op,
            f"needs just one other end on its buffer, in another function; it has {others}",
        )
    elif not all(end.is_lowered for end in pipe):
        yield from check_pair(*sorted(pipe, key=lambda end: end.op.name))


def _settings(end: PipeEnd) -> dict[str, object]:
    return {
        "dir_mask": end.mask,
        "slot_size": end.slot_size,
        "slot_num": end.slots,
        "local_slot_num": end.local_slots or end.slots,
        "flag_base": end.flag_base,
        "nosplit": end.op.attributes.get("nosplit"),
    }


def _agreement(pipe: Pipe) -> Faults:
    first, line = _settings(pipe[0]), pipe[0].op.location.line
    for end in pipe[1:]:
        for name, own in _settings(end).items():
            if None not in (own, first[name]) and own != first[name]:
                given, other = (str(each).lower() for each in (own, first[name]))
                yield (
                    end.op,
                    f"has {name} = {given}, and the other end, at line {line}, has {other}",
                )


def _sharing(pipe: Pipe) -> Faults:
    """Refuse a pipe that has both split entries and whole ones, in either direction."""
    stated = [
        (end.op, not end.op.attributes["nosplit"]) for end in pipe if "nosplit" in end.op.attributes
    ]
    used = [(op, bool(number(op, "split", 0))) for end in pipe for op in end.users]
    for op, is_split in used:
        first, first_is_split = (stated + used)[0]
        if is_split != first_is_split:
            own, other = ("split", "whole") if is_split else ("whole", "split")
            yield (
                op,
                f"has {own} entries, on a pipe that line {first.location.line} gives {other} ones",
            )
            return


def _turn(pipe: Pipe) -> tuple[float, int]:
    ids = [end.id for end in pipe if end.id is not None]
    return (min(ids), pipe[0].mask) if ids else (float("inf"), 0)


def _ids(pipes: Sequence[Pipe]) -> Faults:
    """Hand out cross-core ids as `ptoas` does: the lowest that are free, in the order of `id`."""
    taken: defaultdict[Operation, set[int]] = defaultdict(set)
    for pipe in sorted(pipes, key=_turn):
        used = {each for end in pipe for each in taken[end.function]}
        width = IDS_PER_DIRECTION * len(pipe[0].producers)
        stated = [end.flag_base for end in pipe if end.flag_base is not None]
        bases = stated[:1] or range(0, IDS - width + 1, IDS_PER_DIRECTION)
        base = next((each for each in bases if used.isdisjoint(range(each, each + width))), None)
        if base is not None:
            for end in pipe:
                taken[end.function].update(range(base, base + width))
        elif stated:
            yield pipe[0].op, f"has flag_base = {stated[0]}, and another pipe uses those ids"
        else:
            yield (
                pipe[0].op,
                f"needs {width} more cross-core ids, and other pipes leave too few of {IDS}",
            )
