"""What can be known about a `.pto` kernel without running it."""

from collections.abc import Iterator, Sequence

import numpy as np

from npusim.base.errors import Error, InputError
from npusim.base.finding import Finding
from npusim.isa.pto.ir import structure
from npusim.isa.pto.ir.module import Module, name_of
from npusim.isa.pto.translate.entry import Role, find_roles
from npusim.isa.pto.translators import translator
from npusim.isa.pto.verify import (
    addresses,
    constant_ops,
    fragments,
    loads,
    pairing,
    pipes,
    scopes,
    threads,
)
from npusim.isa.pto.verify.code import Code
from npusim.machines import Machine


def verify(module: Module, machine: Machine) -> list[Finding]:
    """The findings for every kernel of a file, in the order of the text, one for each place."""
    findings = pipes.check(module, machine) if module.has_pipes else []
    for function in module.functions:
        findings += [*structure.sections(module, function), *scopes.check(function)]
        findings += fragments.check(function, machine)
    for function in filter(threads.is_simt_entry, module.uncalled()):
        findings += threads.check(module, machine, function)
    try:
        roles = _roles(module)
        findings += _unreached(module, roles)
        for role in roles:
            if not threads.is_simt_entry(role.function):
                findings += _check_role(module, machine, role)
    except Error as error:
        findings += error.findings
    by_place: dict[tuple[int, int], Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity != "error"):
        first = finding.locations[0] if finding.locations else module.root.location
        by_place.setdefault((first.line or 0, first.column or 0), finding)
    return [by_place[place] for place in sorted(by_place)]


def _roles(module: Module) -> list[Role]:
    """One core of each kind for the default entry, or else for each function that nothing calls."""
    try:
        roles = find_roles(module, None)
    except InputError:
        kernels = [each for each in module.uncalled() if "pto.simt_entry" not in each.attributes]
        names = dict.fromkeys(map(name_of, kernels))
        if not names:
            raise
        roles = [role for name in names for role in find_roles(module, name)]
    return [role for role in roles if role.core == 0]


def _unreached(module: Module, roles: Sequence[Role]) -> Iterator[Finding]:
    """Note the functions whose ops are not checked, since the entry never calls them."""
    entries = [role.function for role in roles]
    for function in module.uncalled():
        if function not in entries and not threads.is_simt_entry(function):
            message = f"the entry never calls {name_of(function)}, so its ops were not checked"
            yield Finding("coverage", "note", message, (function.location,))


def _check_role(module: Module, machine: Machine, role: Role) -> Iterator[Finding]:
    code = Code(module, machine, role)
    yield from pairing.check(code)
    yield from addresses.check(code)
    yield from loads.check(code)
    problems: list[Finding] = []
    checker = translator(module, machine, role, problems)
    with np.errstate(all="ignore"):
        checker.function(role.function)
        on_the_card = list(constant_ops.check(code, checker))
    yield from problems + checker.findings + on_the_card
