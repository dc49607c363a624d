"""The optional words and bracketed clauses that follow an op's operands."""

from collections.abc import Sequence
from typing import Any

from npusim.base.errors import UnsupportedError, suggestion
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.tree import Group, Value


class Clauses:
    """An op's clauses by keyword. One that the op does not list is refused."""

    def __init__(self, node: Node, *known: str) -> None:
        self._groups: dict[str, Group] = {}
        for item in node.operation.items:
            if not isinstance(item, Value):
                group = item if isinstance(item, Group) else Group(str(item), ())
                keyword = str(group.keyword)
                if keyword not in known:
                    message = f"{node.name} has the unknown clause '{keyword}'"
                    raise UnsupportedError(message, hint=suggestion(keyword, known))
                self._groups[keyword] = group
        self._spans = {keyword: node.span(keyword) for keyword in self._groups}

    def __contains__(self, keyword: str) -> bool:
        return keyword in self._groups

    def word(self, keyword: str, key: str | None = None) -> str | None:
        """The word in `keyword(word)` or in `keyword(..., key = word)`."""
        group = self._inner(keyword, key)
        return next((item for item in group.items if isinstance(item, str)), None)

    def values(self, keyword: str, key: str | None = None) -> list[Value]:
        """The SSA values that stand directly in a clause, or after `key =` in it."""
        return [item for item in self._inner(keyword, key).items if isinstance(item, Value)]

    def operands(self, keyword: str, operands: Sequence[Any]) -> Sequence[Any]:
        """Pick those of a step's operands that belong to a clause."""
        return operands[self._spans.get(keyword, slice(0))]

    def _inner(self, keyword: str, key: str | None) -> Group:
        group = self._groups.get(keyword, Group(keyword, ()))
        if key is None:
            return group
        named = (item for item in group.items if isinstance(item, Group) and item.keyword == key)
        return next(named, Group(key, ()))
