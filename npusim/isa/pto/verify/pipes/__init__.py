"""What `ptoas` asks of pipes and reserved buffers, which takes more than one op to tell.

The rules follow its verifiers, and its passes that lower pipes and resolve reserved buffers. Each
is a generator of (op, reason), where the reason is worded to follow the op's name.
"""

from npusim.base.finding import Finding
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.verify.pipes import buffers, fixpipe, peers, setup, transfers
from npusim.isa.pto.verify.pipes.survey import Survey
from npusim.machines import Machine

_WITHIN_FUNCTIONS = (buffers.check, setup.check, transfers.check, fixpipe.check)


def check(module: Module, machine: Machine) -> list[Finding]:
    """Give the first reason for which each op is refused.

    Ends are compared only if each is sound by itself, since one fault would otherwise show as many.
    """
    surveys = [Survey(function, is_a5=machine.is_a5) for function in module.functions]
    faults = [fault for survey in surveys for rules in _WITHIN_FUNCTIONS for fault in rules(survey)]
    reasons: dict[Operation, str] = {}
    for op, reason in faults or peers.check([end for survey in surveys for end in survey.ends]):
        reasons.setdefault(op, reason)
    return [
        Finding("illegal", "error", f"{op.name} {reason}", (op.location,))
        for op, reason in reasons.items()
    ]
