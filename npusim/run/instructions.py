"""Lets a front end report an op's instructions at the moments when its unit runs the op."""

from npusim.core.observer import Observer
from npusim.core.op import Op


class Relay(Observer):
    """Passes each op's start and end on to the op's own `tracer`."""

    def started(self, op: Op) -> None:
        if op.tracer:
            op.tracer.started()

    def finished(self, op: Op) -> None:
        if tracer := op.tracer:
            op.tracer = None
            tracer.finished()
