"""Applies the `types` and `rules` among an op's facts: what `ptoas` asks of the op."""

from npusim.isa.pto.ir.node import Node


def check_legality(node: Node) -> None:
    """Note the first reason, if there is any, for which `ptoas` would refuse an op."""
    for rule in (_element_types, *node.facts.rules):
        if reason := rule(node):
            node.illegal(reason)
            return


def target_name(node: Node) -> str:
    """What messages call the target that an op is checked for."""
    return "A5" if node.machine.is_a5 else "A2 and A3"


def _element_types(node: Node) -> str | None:
    if node.facts.types is None:
        return None
    accepted = node.facts.types.split()
    if not accepted:
        return f"does not exist on {target_name(node)}"
    typed = [value for value in node.operands + node.results if hasattr(value.type, "element")]
    value = typed[node.facts.typed_operand]
    element = getattr(value.type, "element")  # noqa: B009 (several classes of type have one)
    if element.name in accepted:
        return None
    return f"takes {', '.join(accepted)} on {target_name(node)}, and {value.name} holds {element}"
