"""What the finders of causes read, and what they give."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from npusim.analysis.wording import listed
from npusim.base.location import Location
from npusim.core.launch import Outcome
from npusim.core.op import SCALAR, Site
from npusim.core.profile import Cause, Profile, SiteUse
from npusim.core.result import Result
from npusim.core.sync import CACHE_LINE
from npusim.core.work.aicore import Duration, Transfer
from npusim.machines import Machine
from npusim.tuning.tape import Edit, Recording, Step, Tape

if TYPE_CHECKING:
    from npusim.pipes.aicore.cost import Costs
    from npusim.tuning.order import Order

NOTEWORTHY = 0.03
"""A cause is named if it seems to cost this share of the run's cycles."""
MOST_LISTED = 8
"""The most lines or tiles that a sentence names. A cause's locations have all of them."""
_SAMPLES_EXAMINED = 4
_WORD_BYTES = 8


class Suspect(NamedTuple):
    """A cause, and how to take it out of a recording."""

    cause: Cause
    cycles: float
    """About what it costs. This only ranks suspects, and is never reported."""
    change: str = ""
    edit: Edit | None = None
    is_plain_fact: bool = False
    """Whether it is true of the run even if its remedy turns out to gain nothing."""


class Evidence:
    """A timing run that has ended well, with its profile and its tapes."""

    def __init__(
        self,
        result: Result,
        profile: Profile,
        machine: Machine,
        outcome: Outcome,
        samples: Sequence[Tape],
        recording: Recording | None,
    ) -> None:
        self.result, self.profile, self.machine, self.outcome = result, profile, machine, outcome
        self.all_samples = samples
        self.recording = recording
        self.floor = NOTEWORTHY * (result.cycles or 0)
        """The fewest cycles that a cause is named for."""
        self.is_memory_bound = profile.limit in ("HBM", "L2")
        self._uses = {(use.location.key, use.name, use.unit): use for use in profile.sites}
        self._orders: dict[Tape, Order] = {}
        self._alone: dict[Tape, tuple[Machine, float | None]] = {}

    def use(self, tape: Tape, step: Any) -> SiteUse:
        """Find what the whole run spent on a step's instruction."""
        site, unit = step.site, tape.core.unit_name(step.unit)
        never = SiteUse(site.name, site.location, unit, 1, 0, 0, 0)
        return self._uses.get((site.location.key, site.name, unit), never)

    def uses(self, tape: Tape, steps: Iterable[Any]) -> list[SiteUse]:
        """Find the same for several steps, once for each instruction."""
        return [self.use(tape, s) for s in {(id(s.site), s.unit): s for s in steps}.values()]

    def critical(self, tape: Tape) -> float:
        """Count the cycles of the critical path that lie in a tape's instructions."""
        return sum(use.critical for use in self.uses(tape, tape.steps))

    @cached_property
    def samples(self) -> list[Tape]:
        """One sample of each kernel and kind of core that weighs on the critical path."""
        by_length = sorted(self.all_samples, key=lambda tape: len(tape.steps))
        longest = {(tape.kernel, tape.core.kind): tape for tape in by_length}
        weights = {tape: self.critical(tape) for tape in longest.values()}
        heaviest = sorted(weights, key=lambda tape: -weights[tape])[:_SAMPLES_EXAMINED]
        return [tape for tape in heaviest if weights[tape] >= self.floor]

    def tapes_like(self, sample: Tape) -> list[Tape]:
        """List all that is known of the cores that ran the same code as a sample."""
        tapes = self.recording.tapes() if self.recording else self.all_samples
        return [tape for tape in tapes if tape.is_like(sample)]

    def is_complete(self, sample: Tape) -> bool:
        """Whether the tapes like a sample have each instruction that such a core ran."""
        if self.recording:
            return True
        seen = {use for tape in self.tapes_like(sample) for use in self.uses(tape, tape.steps)}
        paths, kind = {use.location.path for use in seen}, sample.core.kind
        ran = (use for use in self.profile.sites if use.location.path in paths)
        return all(use in seen for use in ran if use.unit.startswith(kind))

    def order(self, tape: Tape) -> "Order":
        """Work out the order of a tape's steps, once."""
        from npusim.tuning.order import Order

        if tape not in self._orders:
            self._orders[tape] = Order(tape, self._flag_bytes)
        return self._orders[tape]

    @cached_property
    def _flag_bytes(self) -> int:
        """The largest store that may be a flag: a line if any scalar unit reads, or else a word."""
        sync = {
            self.use(tape, step)
            for tape in self.all_samples
            for step in tape.steps
            if step.unit == SCALAR and step.kind not in ("work", "poll")
        }
        scalar = {use for use in self.profile.sites if use.unit.endswith(f" {SCALAR}")}
        return CACHE_LINE if scalar - sync else _WORD_BYTES

    @cached_property
    def costs(self) -> "Costs":
        """The AICore's prices."""
        from npusim.pipes.aicore.cost import Costs

        return Costs(self.machine)

    def trial(self, sample: Tape, edited: Tape) -> tuple[float, dict[int, Any]]:
        """Guess what an edit would save the run, from what it saves a sample that runs alone.

        Also gives the ops of the edited sample, with their times.
        """
        from npusim.tuning.playback import play_alone

        if sample not in self._alone:
            cold = self.machine["gm.first_touch_cycles"] * sample.share
            machine = with_figure(self.machine, "gm.first_touch_cycles", cold)
            self._alone[sample] = machine, play_alone(self._priced(sample), machine)[0]
        machine, before = self._alone[sample]
        after, ops = play_alone(self._priced(edited), machine)
        if not before or after is None:
            return 0, ops
        saved = (1 - after / before) * self.critical(sample)
        traffic = self.result.traffic
        in_memory = max(traffic.hbm_busy or 0, traffic.l2_busy or 0) if traffic else 0
        return min(saved, (1 - in_memory) * self.result.running_cycles), ops

    def _priced(self, tape: Tape) -> Tape:
        """Price a tape's work beforehand, and let each wait for other cores take its usual time."""

        def priced(step: Step) -> Step:
            if step.kind in ("send", "receive", "poll"):
                use = self.use(tape, step)
                mean = use.cycles / use.ops
                return step._replace(kind="work", work=Duration(mean, mean))
            is_fixed = step.kind == "work" and not reaches_gm(step)
            return step._replace(work=self.costs[step.work]) if is_fixed else step

        return tape.with_steps([*map(priced, tape.steps)])

    def lines(self, sites: Iterable[Site | SiteUse]) -> str:
        """Name some places for a sentence, as in `line 4 and line 7`."""
        names = dict.fromkeys(self.result.brief(site.location) for site in sites)
        return listed([*names], MOST_LISTED)


def with_figure(machine: Machine, key: str, value: float) -> Machine:
    """Copy a machine with one figure changed, free of the limits on what users may set."""
    return Machine(machine.name, {**machine, key: value}, machine.preset)


def reaches_gm(step: Step) -> bool:
    """Whether a step is a transfer to or from GM."""
    return type(step.work) is Transfer and "gm" in (step.work.source, step.work.target)


def places(sites: Iterable[Site | SiteUse], label: str) -> tuple[Location, ...]:
    """Give the location of each of some instructions once, with a label."""
    return tuple({each.location.key: each.location.labelled(label) for each in sites}.values())
