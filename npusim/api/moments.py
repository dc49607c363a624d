"""Finds the moment at which a run first passes a line, in the way that `--watch` does."""

from contextlib import suppress

from npusim.analysis.provenance import question
from npusim.api.debug.names import Subject
from npusim.api.debug.stop import Stop
from npusim.api.debug.watch import Watch, Watcher, WatchSpec
from npusim.api.rerun import Rerun
from npusim.api.session import make_options
from npusim.base.errors import InputError


class _FirstSample(Watcher):
    """Ends the run at the first value that its watch meets."""

    def reached(self, stop: Stop) -> None:
        super().reached(stop)
        if self.watches[0].count:
            raise question.Stop


def event_at(rerun: Rerun, name: str, place: str | int) -> int:
    """Number the call of a listener at which a watch of a name at a place would first fire."""
    subject = Subject(rerun.kernel, rerun.args, make_options(rerun.options))
    spec = WatchSpec.parse(f"{name}@{place}")
    if spec.file:
        raise InputError("only --watch can save a value")
    watch = Watch(spec, subject)
    finder = _FirstSample(subject, [watch])
    with suppress(question.Stop):
        result = rerun.run(finder)
        reasons = [*result.errors, *watch.findings()]
        raise InputError(reasons[0].message, *reasons[0].locations)
    return finder.reports - 1
