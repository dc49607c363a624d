"""Makes the translators that `program` and `verify` use, which know of implicit vector scopes."""

from collections.abc import Sequence

from npusim.base.finding import Finding
from npusim.core.observer import Detail
from npusim.isa.pto.ir.kinds import is_mask, is_vector
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.translate.emit import Translator
from npusim.isa.pto.translate.entry import Role
from npusim.isa.pto.translate.registry import Definition
from npusim.machines import Machine


def translator(
    module: Module,
    machine: Machine,
    role: Role,
    problems: list[Finding] | None = None,
    *,
    replays: bool = False,
    detail: Detail = Detail.NONE,
) -> Translator:
    """Make the translator for one core of a block."""
    kind = Translator
    if Detail.INSTRUCTIONS in detail:
        from npusim.isa.pto.tracing.emit import FullTranslator, TracingTranslator

        kind = FullTranslator if Detail.SCALARS in detail else TracingTranslator
    return kind(
        module, machine, role.kind, role.function, problems, _implicit_scope, replays=replays
    )


def _implicit_scope(operation: Operation, upcoming: Sequence[Operation]) -> Definition | None:
    """Give a loop of vector instructions outside any scope a scope, as `ptoas` would."""
    if not (operation.name.startswith("scf.") and _uses_registers(operation)):
        return None
    from npusim.isa.pto.ops.vector import implicit_scope  # tile kernels never load it

    return implicit_scope.DEFINITION if implicit_scope.starts_scope(operation, upcoming) else None


def _uses_registers(operation: Operation) -> bool:
    types = (value.type for each in operation.walk() for value in each.operands)
    return any(is_vector(type) or is_mask(type) for type in types)
