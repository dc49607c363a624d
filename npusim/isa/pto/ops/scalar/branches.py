"""Branches between blocks. A local holds the number of the block that runs next."""

from contextlib import nullcontext

from npusim.base.errors import InputError
from npusim.isa.pto.ir.kinds import INTEGER
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.scalar.control import open_ended_loop, pass_on
from npusim.isa.pto.ops.scalar.marks import mark
from npusim.isa.pto.syntax.tree import BLOCKS, JUMPS, Region
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import OpTable

ops = OpTable()
_LEAVE = -1


@ops.inline(BLOCKS)
def blocks(out: Emitter, node: Node) -> None:
    """Write each block as an `if`, and put all of them in a loop if some branch goes back."""
    regions, current = node.operation.regions, out.fresh()
    goes_back = any(
        successor <= number
        for number, region in enumerate(regions)
        for successor in region.operations[-1].attributes.get("successors", ())
    )
    out.line(f"{current} = 0")
    with open_ended_loop(out, f"while {current} != {_LEAVE}:") if goes_back else nullcontext():
        for number, region in enumerate(regions):
            with out.block(f"if {current} == {number}:"):
                end = region.operations[-1]
                mark(out, region.operations[0], region)
                out.region(Region(region.arguments, region.operations[:-1]))
                if end.name in JUMPS:
                    _branch(out, Node(end, node.machine, node.function), regions, current)
                else:
                    node.require_passable(end.operands, node.results)
                    pass_on(out, end.operands, node.results)
                    out.line(f"{current} = {_LEAVE}")


def _branch(out: Emitter, node: Node, regions: list[Region], current: str) -> None:
    with out.blaming(node):
        tests, successors = _tests(out, node), node.attribute("successors", [])
        if len(successors) != len(tests):
            raise InputError(f"{node.name} needs {len(tests)} block(s) to branch to")
        passed = node.operands if node.name == "cf.br" else node.operands[1:]
        node.require_passable(passed, [v for n in successors for v in regions[n].arguments])
        out.count()
        for test, successor in zip(tests, successors, strict=True):
            arguments = regions[successor].arguments
            with out.block(f"if {test}:"):
                pass_on(out, passed[: len(arguments)], arguments)
                out.line(f"{current} = {successor}")
            passed = passed[len(arguments) :]


def _tests(out: Emitter, node: Node) -> list[str]:
    """Write the condition under which a branch takes each of its successors."""
    if node.name == "cf.br":
        return ["True"]
    if not node.operands:
        raise InputError(f"{node.name} needs a value to branch on")
    node.require(node.operands[0], INTEGER)
    flag = out.fresh()  # The value itself may be an argument that the branch changes.
    out.line(f"{flag} = int({out.name(node.operands[0])})")
    if node.name == "cf.cond_br":
        return [flag, f"not {flag}"]
    written = node.attribute("case_values", [])
    cases = written if isinstance(written, list) else [written]
    if len(set(cases)) != len(cases):
        raise InputError("each case of cf.switch needs a value of its own")
    return [f"{flag} not in {out.bind(cases)}", *(f"{flag} == {out.bind(case)}" for case in cases)]
