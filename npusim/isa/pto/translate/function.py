"""Compiles the lines that an emitter has written into a Python function.

CPython needs some kilobytes for each line that it compiles at once. So a very long function is
compiled in parts, which run in turn and hand their locals on through a dictionary.
"""

import linecache
import re
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from npusim.core.blame import FAILURES, blame
from npusim.core.launch import Ops
from npusim.core.op import Site
from npusim.isa.pto.syntax.tree import Value

INDENT = 2
"""How many spaces stand before a statement of the function's body itself."""
PART_LINES = 5000
_LOCAL = re.compile(r"\bv\d+")
_STATEMENT = re.compile(rf" {{{INDENT}}}(?! |else\b|elif\b|except\b|finally\b)")


class Translation(NamedTuple):
    """What a translated function keeps as its `translation`, for tools that look inside a run."""

    source: str
    names: Mapping[Value, str]
    """The local, or the constant expression, that holds each SSA value."""
    sites: Sequence[Site]
    """The op that each line of the source belongs to."""


class Source(NamedTuple):
    """Some statements, the op that each belongs to, and the globals that they name."""

    lines: Sequence[str]
    sites: Sequence[Site]
    names: Mapping[Value, str]
    globals: dict[str, Any]


def compile_function(body: Source, parameters: Sequence[str]) -> Callable[..., Any]:
    """Make a function of `core` and more. A failure in it is blamed on the op that was running."""
    header = [f"def kernel({', '.join(['core', *parameters])}, *, locate=None):", " try:"]
    footer = [" except FAILURES as failure:", "  raise locate(failure)"]
    source, sites = (
        "\n".join([*header, *body.lines, *footer]),
        [*body.sites[:1]] * 2 + [*body.sites],
    )

    def locate(failure: Exception) -> Exception:
        assert failure.__traceback__ is not None
        return blame(failure, sites[failure.__traceback__.tb_lineno - 1])

    filename, made = f"<kernel {id(sites):x}>", dict[str, Any]()
    body.globals["FAILURES"] = FAILURES
    exec(compile(source, filename, "exec"), body.globals, made)
    kernel = made["kernel"]
    kernel.__kwdefaults__ = {"locate": locate}
    kernel.translation = Translation(source, body.names, sites)
    if len(sites) < PART_LINES:
        linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
        weakref.finalize(kernel, linecache.cache.pop, filename, None)
    return kernel


def compile_generator(body: Source, parameters: Sequence[str]) -> Callable[..., Ops]:
    """Make a generator function of any length."""
    if len(body.lines) < 2 * PART_LINES:
        return compile_function(body, parameters)
    spans = [slice(start, stop) for start, stop in pairwise(_cuts(body.lines))]
    needed: set[str] = set()
    parts: list[Callable[..., Ops]] = []
    first_part = _first_parts(body.lines, spans) | dict.fromkeys(parameters, -1)
    for number, span in reversed(list(enumerate(spans))):
        lines, sites = body.lines[span], body.sites[span]
        used = set(_LOCAL.findall("\n".join(lines)))
        taken = sorted(name for name in used if first_part[name] < number)
        before = ["  yield from ()", *(f"  {name} = shared.get('{name}')" for name in taken)]
        given = sorted(used & needed)
        after = [f"  shared.update(kept(locals(), {given}))"] if given else []
        part = [*before, *lines, *after], [sites[0]] * len(before) + [*sites, sites[-1]]
        parts.insert(0, compile_function(Source(*part, body.names, body.globals), ["shared"]))
        needed.update(taken)
    body.globals["kept"] = _kept

    def kernel(core: Any, *arguments: Any) -> Ops:
        shared, returned = dict(zip(parameters, arguments, strict=True)), None
        for part in parts:
            returned = yield from part(core, shared)
        return returned

    kernel.translation = Translation("", body.names, ())  # type: ignore[attr-defined]
    return kernel


def _cuts(lines: Sequence[str]) -> Iterator[int]:
    """Yield where each part starts, which is at a statement of the body itself, and the end."""
    start = 0
    while start < len(lines):
        yield start
        start += PART_LINES
        while start < len(lines) and not _STATEMENT.match(lines[start]):
            start += 1
    yield len(lines)


def _first_parts(lines: Sequence[str], spans: Sequence[slice]) -> dict[str, int]:
    """Find the first part that names each local."""
    first: dict[str, int] = {}
    for number, span in reversed(list(enumerate(spans))):
        first |= dict.fromkeys(_LOCAL.findall("\n".join(lines[span])), number)
    return first


def _kept(variables: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: variables[name] for name in names if name in variables}
