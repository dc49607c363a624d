"""Follows one element of a run back to its inputs."""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from os import PathLike
from typing import Any, cast

import numpy as np

from npusim.analysis.provenance.blocks import Blocks
from npusim.analysis.provenance.explain import explain
from npusim.analysis.provenance.footprints import Footprints
from npusim.analysis.provenance.history import History
from npusim.analysis.provenance.question import Stop, Target
from npusim.api.elements import Element, parse_element
from npusim.api.kernel import Kernel
from npusim.api.load import load
from npusim.api.named_memory import NamedMemory
from npusim.api.rerun import Rerun
from npusim.api.session import make_options
from npusim.base.errors import DeadlockError, InputError, KernelError
from npusim.core.launch import Launch, Ops, Stream
from npusim.core.result import Result
from npusim.core.trail import Trail
from npusim.isa.program import Program
from npusim.memory.host import DeviceArgument, as_argument

__all__ = ["parse_element", "why"]


def why(
    kernel: Kernel | str | PathLike[str],
    *args: Any,
    place: str | int,
    index: int | Sequence[int] | None = None,
    follow: str | Sequence[str] | None = None,
    at: str | int | None = None,
    event: int | None = None,
    **options: Any,
) -> Trail:
    """Give the steps that made an element of an argument or of an ELF's symbol, newest first.

    `follow` names inputs to head for, such as `r` or `r[1,1]`, or operands to take, such as `%tr`.
    With `at` or `event` the question is about a moment of the run, and `place` may be any name in
    scope. `at` is a line or a PC as `--watch` takes it, such as `"77,block=0,iteration=2"`, and
    `event` counts the calls of an observer's `executing` and `executed` from 0.
    The other keywords are those of `Kernel.run`. The arrays are left as they were given.
    """
    loaded = kernel if isinstance(kernel, Kernel) else load(kernel)
    chosen = make_options(options)
    if not chosen.values:
        raise InputError("a cycles-only run has no values to follow")
    if not (event is None or (isinstance(event, Integral) and event >= 0)):
        raise InputError(f"event must be a whole number from 0, not {event!r:.60}")
    wishes = [parse_element(str(name)) for name in np.atleast_1d(follow or ())]
    for name in ("memory", "dump"):
        if places := getattr(chosen, name):
            options[name] = {where: _dense(array) for where, array in places.items()}
    rerun = Rerun(loaded, [*map(_dense, args)], options)
    if at is not None:
        from npusim.api.moments import event_at

        event = event_at(rerun, str(place), at)
    question = Element(NamedMemory(rerun), str(place), index, event)
    is_hosted = any(isinstance(arg, DeviceArgument) for arg in rerun.args)
    may_skip_blocks = chosen.blocks > 1 and event is None and not (chosen.timed or is_hosted)
    found = _search_some_blocks(rerun, question) if may_skip_blocks else None
    result, target, suspects = found or _search(rerun, question)
    if result and event is not None:
        raise InputError(f"the run ends before event {event:,}")
    if result and result.status != "ok" and chosen.check:
        raise (DeadlockError if result.status == "deadlock" else KernelError).of(result.findings)
    if chosen.blocks > 1 and not found:
        gc.collect()  # The blocks' buffers were still in use when the first run ended.
    history = History(question, suspects, stops_early=event is None and not chosen.files)
    with suppress(Stop):
        rerun.run(history, check_floats=False, trace=False, explain=False, timing=chosen.timed)
    if chosen.files and repr(history.target.value) != repr(target.value):
        hint = "it may read a file that it also writes"
        raise InputError(f"a second run gave {target.text} another value", hint=hint)
    with np.errstate(all="ignore"):
        trail = explain(history, target, wishes, str(loaded.path))
    trail.result = result
    return trail


def _search(rerun: Rerun, question: Element) -> tuple[Result | None, Target, set[int]]:
    """Run once, for the result, the element's value and the events that may have led to it."""
    footprints, result = Footprints(question), None
    with suppress(Stop):
        result = rerun.run(footprints)
    return result, footprints.target._replace(storage=None), footprints.suspects()


def _search_some_blocks(rerun: Rerun, question: Element) -> tuple[Result, Target, set[int]] | None:
    """Search only the blocks that write the element, if they give the same value on their own.

    Reporting instructions costs more than a plain run does. On success, `rerun` runs just those.
    """
    blocks, whole = Blocks(question), rerun.kernel
    result = rerun.run(blocks)
    if result.status != "ok" or (needed := blocks.needed()) is None:
        return None
    program = cast(Program, _SomeBlocks(whole.program, needed))
    rerun.kernel = Kernel(whole.path, program, whole.machine)
    alone, target, suspects = _search(rerun, question)
    if alone and alone.status == "ok" and repr(target) == repr(blocks.target):
        return result, target, suspects
    rerun.kernel = whole
    return None


class _SomeBlocks:
    """A program whose other blocks end at once."""

    def __init__(self, program: Program, blocks: set[int]) -> None:
        self._program, self._blocks = program, blocks

    def launch(self, *arguments: Any) -> Launch:
        launch = self._program.launch(*arguments)
        start: Callable[[int, int], list[Stream]] = launch.start
        launch.start = lambda block, slot: [
            stream if block in self._blocks else stream._replace(ops=_nothing())
            for stream in start(block, slot)
        ]
        return launch


def _nothing() -> Ops:
    yield from ()


def _dense(value: Any) -> Any:
    """Give an array in the form that a kernel sees without a copy, so that it can be recognised."""
    array = as_argument(value)
    if not isinstance(array, np.ndarray):
        return array
    native = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype
    return np.asarray(array, native, order="C")
