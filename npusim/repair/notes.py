"""Notes on what a repair had to take on trust."""

from collections.abc import Iterator, Sequence

from npusim.analysis.wording import listed
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.repair.cases import Case


def unrun_note(cases: Sequence[Case]) -> Iterator[Finding]:
    """Say which lines ran in none of the cases."""
    coverages = [case.meant.result.coverage for case in cases if case.meant.result.coverage]
    lines = set.intersection(*(each.unrun_lines for each in coverages)) if coverages else set()
    stretches = {(s.first, s.last): s for each in coverages for s in each.unrun}
    spans = sorted(span for span in stretches if lines.issuperset(range(span[0], span[1] + 1)))
    spans = [a for a in spans if not any(b != a and b[0] <= a[0] and a[1] <= b[1] for b in spans)]
    if spans:
        names = [str(first) if first == last else f"{first} to {last}" for first, last in spans]
        message = (
            f"{'line' if len(lines) == 1 else 'lines'} {listed(names)} never ran, so the ops there "
            "were ordered as if they used all of their tiles and buffers"
        )
        hint = "arguments that get there may need less sync, as in --also NAME=3"
        yield Finding("coverage", "note", message, (stretches[spans[0]].location,), hint)


def irregular_note(places: Sequence[Location]) -> Iterator[Finding]:
    """Say which sync pairs up only as far as the runs show."""
    if places:
        lines = sorted({where.line or 0 for where in places})
        message = (
            f"values decide how the sync at lines {listed([*map(str, lines)])} pairs up, so it "
            "was kept, and checked only on the paths that ran"
        )
        first = min(places, key=lambda where: where.line or 0)
        yield Finding("sync", "note", message, (first,))
