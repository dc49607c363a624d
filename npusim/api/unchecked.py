"""Notes on what a run that passed could not have shown."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from npusim.base.finding import Finding
from npusim.core.coverage import Coverage, Stretch
from npusim.isa.program import Parameter

_LISTED = 8
_HINT = "other arguments or more --blocks may get there, as in --arg NAME=3"


def made_up_note(parameters: Sequence[Parameter], specs: Mapping[int, str]) -> Iterator[Finding]:
    """Say which arguments were made up, given the spec of each by its position."""
    if specs:
        listed = ", ".join(f"{parameters[n].name} = {specs[n]}" for n in sorted(specs))
        needed = sum(not each.is_optional for each in parameters)
        what = "no arguments were" if len(specs) == needed else "some arguments were not"
        message = f"{what} given, so the kernel ran with {listed}"
        yield Finding("arguments", "note", message, hint="pass --arg, or --arg NAME=SPEC for some")


def coverage_notes(coverage: Coverage | None) -> Iterator[Finding]:
    """Say which lines never ran, and which loops made only one trip."""
    if coverage and (unrun := coverage.unrun):
        spans = [str(s.first) if s.first == s.last else f"{s.first} to {s.last}" for s in unrun]
        lines = "line" if len(unrun) == len(coverage.unrun_lines) == 1 else "lines"
        message = f"{lines} {_listed(spans, unrun)} never ran, so nothing there was checked"
        yield Finding("coverage", "note", message, (unrun[0].location,), _HINT)
    if coverage and (once := coverage.single_trip):
        loops = "loop at line" if len(once) == 1 else "loops at lines"
        message = (
            f"the {loops} {_listed([str(each.location.line) for each in once], once)} made only "
            "one trip, so nothing was checked between trips"
        )
        hint = "other arguments or fewer --blocks may give more, as in --arg NAME=3"
        yield Finding("coverage", "note", message, (once[0].location,), hint)


def _listed(items: Sequence[str], stretches: Sequence[Stretch]) -> str:
    """Join the lines of some stretches, each with its file if they lie in several."""
    files = [PurePath(each.location.path or "").name for each in stretches]
    if len(set(files)) > 1:
        items = [f"{lines} of {file}" for lines, file in zip(items, files, strict=True)]
    if len(items) > _LISTED:
        items = [*items[:_LISTED], f"{len(items) - _LISTED} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
