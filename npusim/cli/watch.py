"""Prints and saves what `--watch` has met. Only a run with that option imports this."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.api.array_files import storable
from npusim.api.debug.names import Subject
from npusim.api.debug.watch import SHOWN, Sample, Watch, Watcher, WatchSpec
from npusim.api.job import Prepared
from npusim.api.session import make_options
from npusim.base.text import plural
from npusim.cli.output import save_array
from npusim.core.op import iteration
from npusim.report.files import replacing
from npusim.report.result_json import plain
from npusim.report.terminal import Terminal
from npusim.report.values import MAX_WHOLE, value_lines


class Watching:
    """The watches of one run."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._specs = [WatchSpec.parse(text) for text in texts]
        self.files = [spec.file for spec in self._specs if spec.file]
        """The files that they will write."""
        self._watches: list[Watch] = []

    def join(self, prepared: Prepared) -> None:
        """Check the watches against a kernel, and have them observe its run."""
        subject = Subject(prepared.kernel, prepared.args, make_options(prepared.options))
        self._watches = [Watch(spec, subject) for spec in self._specs]
        prepared.observers.append(Watcher(subject, self._watches))

    def report(self, terminal: Terminal) -> dict[str, Any]:
        """Print or save the values, and give the entry that they add to `--json`."""
        for watch in self._watches:
            _show(terminal, watch)
        return {"watches": [_document(watch) for watch in self._watches]}


def _show(terminal: Terminal, watch: Watch) -> None:
    """Print a watch's values, or write them to its file."""
    if watch.spec.file and watch.samples:
        terminal.line(_save(watch, watch.spec.file))
        return
    for sample in watch.samples:
        terminal.line((_moment(sample), "bold"))
        for line in value_lines(sample.name, sample.value, sample.format) + sample.remarks:
            terminal.line("  ", line)
    if watch.count > SHOWN:
        more = plural(watch.count - SHOWN, "more value")
        terminal.line(f"{watch.name} has {more}: add ,block=N or ,iteration=N or ,save=FILE.npz")
    if watch.samples:
        terminal.line()


def _moment(sample: Sample) -> str:
    when = iteration(sample.trip)
    if not when and sample.iterations[0]:
        when = f" in iteration {sample.iterations[0]}"
    cycle = "" if sample.cycle is None else f", at cycle {sample.cycle:,}"
    return f"after {sample.location.brief} on {sample.core}{when}{cycle}"


def _save(watch: Watch, name: str) -> str:
    if not name.lower().endswith(".npz"):
        save_array(name, watch.samples[-1].value)
        which = f"the last of {watch.count:,} values" if watch.count > 1 else "the value"
        return f"saved {which} of {watch.name} to {name}: {_moment(watch.samples[-1])}"
    arrays: dict[str, Any] = {}
    for number, sample in enumerate(watch.samples):
        key = f"{sample.core} iteration {'.'.join(map(str, sample.iterations))}"
        arrays[f"{key} #{number}" if key in arrays else key] = storable(sample.value)
    with replacing(name, binary=True) as file:
        np.savez(file, **arrays)
    return f"saved {plural(watch.count, 'value')} of {watch.name} to {name}"


def _document(watch: Watch) -> dict[str, Any]:
    """Describe a watch for `--json`, with the elements of the values that are printed whole."""
    samples = [
        {
            **{key: getattr(each, key) for key in ("name", "location", "core", "iterations")},
            "cycle": each.cycle,
            "format": each.format,
            "shape": each.value.shape,
            "value": each.value.tolist() if each.value.size <= MAX_WHOLE else None,
        }
        for each in watch.samples[:SHOWN]
    ]
    return plain({"watch": watch.name, "count": watch.count, "values": samples})
