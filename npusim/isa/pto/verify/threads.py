"""SIMT entries that nothing launches, which `ptoas` verifies all the same."""

import numpy as np

from npusim.base.errors import Error
from npusim.base.finding import Finding
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.syntax.tree import Operation
from npusim.isa.pto.translate.emit import Translator
from npusim.machines import Machine


def is_simt_entry(function: Operation) -> bool:
    """Whether a function is code for SIMT threads."""
    return "pto.simt_entry" in function.attributes


def check(module: Module, machine: Machine, function: Operation) -> list[Finding]:
    """Translate a function for threads, and return what that finds."""
    from npusim.isa.pto.simt.compiler import Compiler  # tile kernels never load it

    translator = Translator(module, machine, "vector", function)
    try:
        with np.errstate(all="ignore"):
            Compiler(translator, function).region(function.regions[0])
    except Error as error:
        return translator.findings + error.at(function.location).findings
    return translator.findings
