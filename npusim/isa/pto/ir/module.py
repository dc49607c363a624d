"""The functions of a `.pto` file, and what its attributes say about them."""

from collections.abc import Collection, Iterator
from functools import cached_property

from npusim.base.errors import Error, InputError, UnsupportedError, suggestion
from npusim.isa.pto.syntax.tree import Operation

MAX_CALL_DEPTH = 16
ENTRY_MARKS = ("pto.entry", "pto.kernel", "pto.aicore")
_PIPE_OPS = (
    *("pto.aic_init", "pto.aiv_init", "pto.initialize_l2", "pto.set_quant_"),
    *("pto.talloc", "pto.tpush", "pto.tpop", "pto.tfree", "pto.reserve_", "pto.import_reserved"),
)


class Module:
    """An index of the functions in a module and in the modules inside it."""

    def __init__(self, root: Operation) -> None:
        self.root = root
        self.functions: list[Operation] = []
        """Those that have a body."""
        self._by_name: dict[str, list[Operation]] = {}
        self._index(root)

    def _index(self, module: Operation) -> None:
        if len(module.regions) != 1:
            raise InputError("a module needs one region", module.location)
        for operation in module.regions[0].operations:
            operation.parent = module
            if operation.name == "builtin.module":
                self._index(operation)
            elif operation.name == "func.func":
                defined = [operation] if operation.regions else []
                self.functions += defined
                self._by_name.setdefault(name_of(operation), []).extend(defined)

    @cached_property
    def has_pipes(self) -> bool:
        """Whether any op sets up or uses a pipe between cores, or reserves a buffer for one."""
        return any(op.name.startswith(_PIPE_OPS) for op in self.root.walk())

    def kind(self, function: Operation) -> str | None:
        """The kind of core that the text says a function is for: `cube`, `vector` or None.

        A tile op's template is marked `vector` whatever it does, and runs where it is called.
        """
        if "pto.tilelang.instance" in function.attributes:
            return None
        kind = function.inherited("pto.kernel_kind")
        return None if kind is None else str(kind).lower()

    def named(self, name: str) -> list[Operation]:
        """The functions of this name: one, or one for each kind of core."""
        name = name.rpartition("@")[2]
        found = self._by_name.get(name)
        if not found and name in self._by_name:
            raise UnsupportedError(
                f"the function '{name}' is declared, but its body is not in this file"
            )
        if not found:
            known = [name_of(function) for function in self.functions]
            hint = suggestion(name, known) or f"the file has {', '.join(known[:12]) or 'none'}"
            raise InputError(f"there is no function named '{name}'", hint=hint)
        return found

    def uncalled(self) -> list[Operation]:
        """The functions that nothing in the file calls or launches."""
        callees = (op.attributes.get("callee") for op in self.root.walk())
        called = {str(callee).rpartition("@")[2] for callee in callees if callee}
        return [function for function in self.functions if name_of(function) not in called]

    def callee(self, caller: Operation, name: str) -> Operation:
        """The function that a name means to a caller, whose own module comes first."""
        return max(self.named(name), key=lambda found: found.parent is caller.parent)

    def reachable(self, function: Operation, skipping: Collection[str] = ()) -> Iterator[Operation]:
        """Yield every op of a function and its callees, `skipping` those with some attributes."""
        pending, seen = [function], {function}
        while pending:
            caller = pending.pop()
            for operation in caller.walk():
                yield operation
                if "callee" not in operation.attributes:
                    continue
                try:
                    callee = self.callee(caller, str(operation.attributes["callee"]))
                except Error as error:
                    raise error.at(operation.location) from None
                if callee not in seen and callee.attributes.keys().isdisjoint(skipping):
                    seen.add(callee)
                    pending.append(callee)


def name_of(function: Operation) -> str:
    """A function's name, without the `@`."""
    return str(function.attributes.get("sym_name", "")).removeprefix("@")
