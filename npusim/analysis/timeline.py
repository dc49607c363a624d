"""Keeps every op's span, for traces and pictures."""

from npusim.base.errors import LimitError
from npusim.core.observer import Detail, Notes, Observer
from npusim.core.op import Op
from npusim.core.result import Result, Span
from npusim.core.sync import Barrier, Poll, Wait

MAX_SPANS = 5_000_000
"""The most ops that a timeline holds. That many take about 2 GB."""


class Timeline(Observer):
    """Fills `Result.timeline`, in the order in which ops end."""

    needs = Detail.EVERY_OP

    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._index: Notes[int] = Notes()

    def finished(self, op: Op) -> None:
        if len(self._spans) == MAX_SPANS:
            message = f"the timeline has reached its limit of {MAX_SPANS:,} ops"
            raise LimitError(message, op.site.location, hint="--trace keeps none in memory")
        self._index[op] = len(self._spans)
        self._spans.append(self._span(op))

    def _span(self, op: Op) -> Span:
        index = self._index
        earlier = (*op.after, *op.signals) if isinstance(op, Wait) else op.after
        return Span(
            op.site.name,
            op.start,
            op.end,
            op.core.track,
            op.unit,
            op.site.location,
            op.issued,
            op.detail(),
            isinstance(op, Wait | Barrier | Poll),
            tuple(index[other] for other in earlier if other in index),
            None if op.cause is None else index.get(op.cause),
            op.core.task,
        )

    def conclude(self, result: Result) -> None:
        result.timeline = self._spans
