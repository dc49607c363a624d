"""Relates the forms that one kernel takes on its way through a compiler."""

import re

from npusim.isa.pto.ir.module import Module, name_of
from npusim.isa.pto.spmd import IMPLICIT
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.translate.entry import find_roles, parameters

_SYNC_PASS = re.compile(
    r"(insert|inject|auto|bufid|barrier.?all).?sync|sync.?(solver|insertion)", re.IGNORECASE
)
_SYNC_OP = re.compile(r"\bpto\.(set_flag|wait_flag|get_buf|record_event|wait_event|barrier)")
_HOST_CODE = re.compile(r'^[ \t]*(?:%\S+ = )?"?(emitc\.\w|llvm\.func\b.*\{$)', re.MULTILINE)
_BACKEND = "pto.backend"


def is_sync_pass(name: str) -> bool:
    """Whether a pass's name is that of one which adds sync inside a core."""
    return bool(_SYNC_PASS.search(name))


def has_sync_ops(text: str) -> bool:
    """Whether a text has flags, barriers or buffer ids outside its comments."""
    return bool(_SYNC_OP.search(re.sub("//.*", "", text)))


def foreign_dialect(text: str) -> str | None:
    """Name the dialect that a back end has turned a kernel into, if it is PTO no longer."""
    found = _HOST_CODE.search(text)
    return found and ("EmitC" if found[1].startswith("emitc") else "LLVM IR")


def same_entry(module: Module, earlier: Module) -> str | tuple[str, str] | None:
    """Name the functions that an earlier form runs by default, if a module still has them.

    A pass may add functions that nothing calls, and then there would be no default.
    """
    names = [*dict.fromkeys(name_of(role.function) for role in find_roles(earlier, None))]
    if not set(names) <= set(map(name_of, module.functions)):
        return None
    return names[0] if len(names) == 1 else (names[0], names[1])


def unreachable(module: Module, entry: str | int | tuple[str, str] | None) -> set[Operation]:
    """Find the functions that play no part in a run."""
    used = (op for role in find_roles(module, entry) for op in module.reachable(role.function))
    return set(module.functions).difference(used)


def inherit(module: Module, other: Module) -> None:
    """Give a module what another form of it says about how it runs, and it does not.

    MLIR prints no names of parameters, though PyPTO's launch goes by them. And a kernel that names
    no back end has the meaning of the one that it was compiled for.
    """
    by_name = {name_of(function): function for function in other.functions}
    for function in module.functions:
        if (twin := by_name.get(name_of(function))) is None:
            continue
        if len(parameters(function)) == len(parameters(twin)):
            for ours, theirs in zip(parameters(function), parameters(twin), strict=True):
                ours.name = theirs.name if theirs.name in IMPLICIT else ours.name
        if not function.inherited(_BACKEND) and (backend := twin.inherited(_BACKEND)):
            module.root.attributes[_BACKEND] = backend
