"""Rules of `ptoas` that SIMT ops share, from `VPTO.cpp`, `VPTOOps.td` and `PTOAttrs.td`."""

from npusim.isa.pto.arith.arrays import format_of
from npusim.isa.pto.ir.facts import Rule
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.value_rules import numbers_of, one_of, spelling

OUTSIDE = "can stand only in a pto.section.simt, or in a function marked pto.simt_entry"
_L1_POLICIES = "cache uncache"
_L2_POLICIES = {
    "load": "nmfv nmlv nmprs nmpref nakeep naclean nadrop idsfv idslv idsprs idspref "
    "exfv exlv exprs expref",
    "store": "nmfv nmlv nmprs nmred naci napw napi nared wbhfv wbhlv wbhprs wbhred "
    "wtsfv wtslv wtsprs wtsred",
}


def signedness(node: Node) -> str | None:
    """Read an op's `signed` or `unsigned`, if it has one."""
    words = (*node.literals, node.attribute("signedness"))
    return next((each for each in ("unsigned", "signed") if each in words), None)


def _has_integers(node: Node) -> bool:
    return not all(format_of(value.type).is_float for value in numbers_of(node))


def sign_of_integers(node: Node) -> str | None:
    """Refuse a sign on an op that has only floats."""
    sign = signedness(node)
    return f"takes no `{sign}` for floats" if sign and not _has_integers(node) else None


def sign_needed(node: Node) -> str | None:
    """Require a sign on an op that has integers, and on no other."""
    if _has_integers(node) and not signedness(node):
        return "needs `signed` or `unsigned` for integers"
    return sign_of_integers(node)


def same_types(count: int | None = None) -> Rule:
    """Make the rule that an op's operands, or the first few, have the type of its result."""

    def rule(node: Node) -> str | None:
        *operands, result = numbers_of(node)
        for operand in operands[:count]:
            if (given := spelling(operand.type)) != (made := spelling(result.type)):
                return f"gives {made}, and needs that as {operand.name}, which is {given}"
        return None

    return rule


def in_simt_code(node: Node) -> str | None:
    """Refuse an op in a plain function that SIMT code calls."""
    function = node.function
    if "pto.simt_entry" in function.attributes:
        return None
    return None if any(op.name == "pto.section.simt" for op in function.walk()) else OUTSIDE


def outside_simt_code(node: Node) -> str | None:
    """Refuse an op that the scalar unit would run, although only threads may."""
    return None if "pto.simt_entry" in node.function.attributes else OUTSIDE


def cache_policies(direction: str) -> Rule:
    """Make the rule that an op's cache clauses name policies for a `load`, or for a `store`."""

    def rule(node: Node) -> str | None:
        for cache, policies in (("l1cache", _L1_POLICIES), ("l2cache", _L2_POLICIES[direction])):
            policy = node.operation.option(cache)
            if policy is not None and policy not in policies.split():
                return f"has {cache}({policy}); a {direction} takes {one_of(policies.split())}"
        return None

    return rule
