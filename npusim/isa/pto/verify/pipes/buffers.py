"""The rules for `pto.reserve_buffer` and `pto.import_reserved_buffer`."""

from npusim.isa.pto.ir.pipes import IMPORT, RESERVE, number, peer_functions, reservation
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.verify.pipes.survey import Faults, Survey


def check(survey: Survey) -> Faults:
    """Check each reservation and import of a function, and that none is made twice."""
    seen = set()
    for op in survey.named(RESERVE, IMPORT):
        name = op.attributes.get("name")
        key = op.name, str(name), str(op.attributes.get("peer_func"))
        if key in seen:
            yield op, f"names the buffer '{name}' a second time in this function"
        seen.add(key)
        yield from _reserve(op) if op.name == RESERVE else _import(op, survey.function)


def _reserve(op: Operation) -> Faults:
    base = number(op, "base", None)
    is_automatic = op.attributes.get("auto", base is None)
    if number(op, "size", 0) <= 0:
        yield op, "needs a positive size"
    if str(op.attributes.get("location")).lower() not in ("vec", "mat", "ub", "l1"):
        yield op, "can only reserve bytes of UB (vec) or L1 (mat)"
    if base is None and not is_automatic:
        yield op, "needs a base, since it has auto = false"
    if base is not None and is_automatic:
        yield op, "takes a base only with auto = false"
    if base is not None and base < 0:
        yield op, f"has the negative base {base}"


def _import(op: Operation, function: Operation) -> Faults:
    peers, peer = peer_functions(op, function), op.attributes.get("peer_func")
    if not peers:
        yield op, f"finds no {peer} in its own module, and no public one in a module beside it"
    elif len(peers) > 1:
        lines = " and ".join(str(each.location.line) for each in peers)
        yield op, f"cannot tell which function {peer} means: those at lines {lines} all fit"
    elif op.results and reservation(op.results[0], function) is None:
        yield op, f"imports '{op.attributes.get('name')}', which {peer} does not reserve"
