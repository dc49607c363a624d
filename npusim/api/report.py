"""Draws a run that a Python program asks for, as `--report` does for a command."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

from npusim.analysis.activity import report_observers
from npusim.api.session import checked, make_options, require_observers
from npusim.base.errors import Error, InputError
from npusim.base.text import as_path
from npusim.core.observer import Observer
from npusim.core.result import Result
from npusim.machines import Machine
from npusim.report.html import no_run, write_failure, write_html


def drawn_run(
    run: Callable[..., Result],
    name: str,
    machine: Machine,
    report: str | PathLike[str],
    observers: Sequence[Observer],
    options: Mapping[str, Any],
) -> Result:
    """Call a `run` method in timing mode, and write its page before any error is raised."""
    target, chosen = as_path(report, "report"), make_options(options)
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"report must name an .html file, not {target}")
    require_observers(observers)
    forced = {"timing": True, "explain": True, "check": False}
    try:
        result = run(observers=[*observers, *report_observers(machine)], **{**options, **forced})
    except Error as error:
        write_failure(target, no_run(name, "error"), error.findings)
        raise
    write_html(target, result, sanitized=chosen.sanitize)
    result.activity, result.lifetimes = None, []
    return checked(result, chosen)
