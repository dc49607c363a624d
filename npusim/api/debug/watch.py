"""`--watch`: keeps a value each time a run passes a place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from npusim.analysis.wording import listed
from npusim.api.debug.breakpoints import AtPlace, OnName, Trigger, on_access
from npusim.api.debug.expressions import Expression, OutsideError
from npusim.api.debug.listing import find_place
from npusim.api.debug.memory import Region, values_of
from npusim.api.debug.names import ScopeError, Subject
from npusim.api.debug.stop import Stop, Tracker
from npusim.base.errors import InputError, LimitError, suggestion
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.core.executed import Array, Variable
from npusim.core.op import Trip
from npusim.core.result import Result

SHOWN = 16
"""How many of a watch's values are printed."""
MAX_KEPT_BYTES = 1 << 30
_RECORD_BYTES = 512
"""What keeping one value costs, besides its elements."""
_KEYS = ("block", "core", "iteration", "if", "save")


class WatchSpec(NamedTuple):
    """The parts of `EXPRESSION@PLACE,KEY=VALUE,...`."""

    subject: str
    place: str
    settings: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "WatchSpec":
        """Split a watch into its parts."""
        head, *rest = re.split(r",\s*(\w+)\s*=(?!=)", text)
        keys, values = [key.lower() for key in rest[::2]], [each.strip() for each in rest[1::2]]
        for key, value in zip(keys, values, strict=True):
            if key not in _KEYS:
                hint = suggestion(key, _KEYS) or f"there are {', '.join(_KEYS)}"
                raise InputError(f"a watch has no setting '{key}'", hint=hint)
            if not value or keys.count(key) > 1:
                raise InputError(f"the watch '{text}' needs one value for {key}")
        subject, _, place = (each.strip() for each in head.partition("@"))
        if not (subject or place):
            raise InputError("a watch needs a value or a place", hint="write %sum@81")
        return cls(subject, place, dict(zip(keys, values, strict=True)))

    @property
    def file(self) -> str | None:
        """Where the values are to be saved."""
        return self.settings.get("save")


class Sample(NamedTuple):
    """A value as it was after an instruction."""

    name: str
    value: Array
    format: str | None
    remarks: list[str]
    location: Location
    core: str
    iterations: tuple[int, ...]
    trip: Trip | None
    cycle: int | None

    @classmethod
    def of(cls, name: str, value: Array, variable: Variable | None, stop: Stop) -> "Sample":
        """Copy a value, which may be all or part of a variable."""
        format, remarks = variable.format if variable else None, stop.names.remarks(variable, value)
        moment = stop.location, stop.core, stop.iterations, stop.instruction.trip, stop.cycle
        return cls(name, np.array(value), format, remarks, *moment)


@dataclass
class _Seen:
    """Where a watch's place has run, whatever the watch is narrowed to."""

    cores: dict[str, None] = field(default_factory=dict)
    iterations: tuple[int, ...] = ()
    """The last iteration on the cores that were asked for."""


class Watch:
    """One `--watch`, and the values that it has met."""

    def __init__(self, spec: WatchSpec, subject: Subject) -> None:
        self.spec = spec
        self.name = "@".join([spec.subject, spec.place]).removesuffix("@")
        self.samples: list[Sample] = []
        """The first few values; or for a `.npz` file all of them, and for another the last."""
        self.count = 0
        settings, listing = spec.settings, subject.listing
        self._value = Expression(spec.subject) if spec.subject else None
        self._condition = Expression(settings["if"]) if "if" in settings else None
        for expression in filter(None, (self._value, self._condition)):
            subject.check_names(expression.names)
        self._block = _numbers("block", settings)
        if self._block and (self._block[1:] or self._block[0] >= subject.options.blocks):
            hint = f"the last block is {subject.options.blocks - 1}"
            raise InputError(f"the launch has no block {settings['block']}", hint=hint)
        self._iterations = _numbers("iteration", settings)
        self._core = " ".join(settings.get("core", "").lower().split())
        self._trigger: Trigger | None = None
        if spec.place:
            self._trigger = AtPlace(find_place(listing, spec.place), is_after=True)
        elif not (self._value and self._value.root):
            raise InputError(f"the watch '{spec.subject}' needs a place", hint="add @LINE or @PC")
        self._listing = listing
        self._seen = _Seen()
        self._kept_bytes = 0
        self._outside: InputError | None = None

    def look(self, stop: Stop) -> None:
        """Keep the value, if this is a stop that was asked for."""
        self._trigger = self._trigger or self._on_writes(stop)
        if not (self._trigger.fires(stop) and self._is_wanted(stop)):
            return
        try:
            if self._condition and not self._condition.holds(stop):
                return
            found = self._read(stop)
        except (OutsideError, ScopeError) as error:  # as in a ragged tile, or as a loop starts
            self._outside = error.at(stop.location)
            return
        for name, value, variable in found:
            self.count += 1
            if self.count <= SHOWN or self.spec.file:
                self._keep(Sample.of(name, value, variable, stop))

    def _on_writes(self, stop: Stop) -> Trigger:
        """Make the trigger of a watch with no place: a write to its bytes, or else to its name."""
        assert self._value
        name, known = (self._value.root or "").removeprefix("$"), self._listing.values()
        found = stop.names.find(name)
        if found and (isinstance(found, Region) or stop.names.is_symbol(found)):
            return on_access(self._value, stop, self._listing, "write", any_core=True)
        return OnName(f"%{name}" if f"%{name}" in known else name)

    def _is_wanted(self, stop: Stop) -> bool:
        seen = self._seen
        seen.cores[stop.core] = None
        if self._block and stop.block != self._block[0]:
            return False
        if self._core and f" {self._core} " not in f" {stop.core} ":
            return False
        iterations = stop.iterations
        seen.iterations = max(seen.iterations, iterations)
        return not self._iterations or iterations[-len(self._iterations) :] == self._iterations

    def _read(self, stop: Stop) -> list[tuple[str, Array, Variable | None]]:
        if self._value:
            return [(self._value.text, self._value.value(stop), self._value.variable(stop))]
        visible = stop.names.visible
        named = dict.fromkeys(each.name for each in stop.instruction.results)
        shown = [visible[name] for name in named if name in visible and "scratch in" not in name]
        return [(each.name, values_of(each), each) for each in shown]

    def _keep(self, sample: Sample) -> None:
        if self.spec.file and not self.spec.file.lower().endswith(".npz"):
            self.samples = [sample]
            return
        self._kept_bytes += sample.value.nbytes + _RECORD_BYTES
        if self._kept_bytes > MAX_KEPT_BYTES:
            message = f"the values of {self.name} pass the limit of {MAX_KEPT_BYTES >> 30} GiB"
            raise LimitError(message, hint="narrow the watch with block=, iteration= or an index")
        self.samples.append(sample)

    def findings(self) -> list[Finding]:
        """Say why the watch met nothing, if it did not."""
        if self.count:
            return []
        if self._outside:
            raise self._outside
        seen, cores = self._seen, list(self._seen.cores)
        if not cores:
            why = "that place never ran" if self.spec.place else "nothing wrote it"
        elif not seen.iterations:
            why = f"it ran only on {listed(cores)}"
        elif self._iterations and not self._condition:
            why = f"the last iteration there is {'.'.join(map(str, seen.iterations))}"
        elif self._condition:
            why = "its condition never held"
        else:
            why = "the instruction there has no result"
        return [Finding("coverage", "warning", f"the watch {self.name} met no value: {why}")]


def _numbers(key: str, settings: dict[str, str]) -> tuple[int, ...]:
    if key not in settings:
        return ()
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,18})*", settings[key]):
        hint = "in nested loops, iteration=1.3 gives the outer loop's and then the inner's"
        message = f"{key} must be a number from 0, not '{settings[key]}'"
        raise InputError(message, hint=hint if key == "iteration" else None)
    return tuple(map(int, settings[key].split(".")))


class Watcher(Tracker):
    """Shows each stop to some watches."""

    def __init__(self, subject: Subject, watches: Sequence[Watch]) -> None:
        if not subject.options.values:
            raise InputError("a cycles-only run has no values to watch")
        super().__init__(subject)
        self.watches = watches

    def reached(self, stop: Stop) -> None:
        if stop.is_after:
            for watch in self.watches:
                watch.look(stop)

    def conclude(self, result: Result) -> None:
        result.findings += [finding for watch in self.watches for finding in watch.findings()]
