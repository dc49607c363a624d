"""The ops that set and wait for a counter of another core."""

from collections.abc import Callable

from npusim.base.finding import Finding
from npusim.core.op import SCALAR, Op
from npusim.isa.pto.hardware.state import AICore, Device
from npusim.isa.pto.ir.facts import Facts, by_target
from npusim.isa.pto.ir.kinds import INTEGER
from npusim.isa.pto.ir.legality import target_name
from npusim.isa.pto.ir.module import Module
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.sync_operands import pipe, pipe_or_all, static_id
from npusim.isa.pto.ops.sync.core_ids import IDS
from npusim.isa.pto.ops.sync.counters import FFTS_MODES, own_id, require_any_id, signal, take
from npusim.isa.pto.syntax.types import PointerType
from npusim.isa.pto.translate.emit import Emitter
from npusim.isa.pto.translate.registry import Definition, OpTable, Step

ops = OpTable()

_DATA_PIPES = ("V", "MTE1", "MTE2", "MTE3", "FIX")
_STORE_PIPES = {"cube": "FIX", "vector": "MTE3"}


def _is_intra_block(device: Device, module: Module, name: str) -> bool:
    """Whether an op means intra-block flags, as A5's `sync.set` did until August 2026."""
    if not device.machine.is_a5 or name.endswith("_cross_block"):
        return False
    if name.endswith("_intra_block"):
        return True
    meaning = device.machine["sync.set_and_wait"]
    if meaning != "infer":
        return meaning == "intra-block"
    uses = [op for op in module.root.walk() if op.name.startswith("pto.sync.")]
    ids = [word for op in uses for word in op.literals if isinstance(word, int)]
    return max(ids, default=0) >= IDS and not any("ffts_mode" in op.attributes for op in uses)


def _issue(out: Emitter, node: Node, make: Callable[[AICore, int, bool], Op]) -> None:
    """Translate to `make(core, id, whether the id is an intra-block flag's)`."""
    static, module = require_any_id(static_id(node, 1)), out.translator.module

    def step(core: AICore, number: int = static) -> Op:
        intra = core.device.state(_is_intra_block, module, node.name)
        return make(core, own_id(node.site, core, number, intra=intra), intra)

    out.translate(node, Definition("issue", lambda _: step, node.facts))


def _names_a_data_pipe(node: Node) -> str | None:
    unit = pipe_or_all(node)
    return None if unit in _DATA_PIPES else f"takes one of {', '.join(_DATA_PIPES)}, not {unit}"


def _id_below_16(node: Node) -> str | None:
    number = static_id(node, 1)
    return None if number < IDS else f"takes an id below {IDS} on {target_name(node)}, not {number}"


def _only_mode_0(node: Node) -> str | None:
    return "takes only ffts_mode = 0" if node.attribute("ffts_mode", 0) else None


def _known_mode(node: Node) -> str | None:
    return (
        None if node.attribute("ffts_mode", 0) in (0, 1, 2) else "takes an ffts_mode of 0, 1 or 2"
    )


def _has_base_address(node: Node) -> str | None:
    """Ask for the FFTS unit's address, as the back end that emits C++ does."""
    has_base = any(op.name == "pto.set_ffts" for op in node.function.walk())
    if has_base or node.function.inherited("pto.backend") == "vpto":
        return None
    return "needs a pto.set_ffts in the same function on A2 and A3"


_NAMED_RULES = _id_below_16, _names_a_data_pipe
_FFTS = Facts(rules=by_target(a3=(_known_mode, _has_base_address), a5=(_known_mode, *_NAMED_RULES)))
_CROSS_BLOCK = Facts(rules=(_only_mode_0, *_NAMED_RULES))
_INTRA_BLOCK = Facts(rules=by_target(a3=_NAMED_RULES, a5=(_names_a_data_pipe,)))


@ops.inline(
    {
        "pto.sync.set": _FFTS,
        "pto.set_cross_block": _CROSS_BLOCK,
        "pto.set_intra_block": _INTRA_BLOCK,
    },
    outside_vecscope=True,
)
def set_(out: Emitter, node: Node) -> None:
    if node.name == "pto.set_intra_block" and not node.literals:
        out.translate(node, Definition("issue", manual_set, Facts(rules=(_only_in_manuals,))))
        return
    unit = pipe(node)
    route = node.choice("ffts_mode", FFTS_MODES, 0 if node.name == "pto.set_cross_block" else 2)

    def make(core: AICore, number: int, intra: bool) -> Op:
        if intra:
            return signal(node.site, unit, core, number, intra=True)
        if unit == SCALAR:
            message = f"{node.name} names PIPE_S, which cannot set a cross-core counter"
            hint = "name the pipe whose work the other core needs, after a flag from S if need be"
            core.device.report(Finding("invalid", "warning", message, (node.site.location,), hint))
        return route(node.site, unit, core, number)

    _issue(out, node, make)


@ops.inline(
    {
        "pto.sync.wait": _FFTS,
        "pto.wait_cross_block": _CROSS_BLOCK,
        "pto.wait_intra_block": _INTRA_BLOCK,
    },
    outside_vecscope=True,
)
def wait(out: Emitter, node: Node) -> None:
    node.ignore("ffts_mode")
    unit = pipe_or_all(node)

    def make(core: AICore, number: int, intra: bool) -> Op:
        return take(node.site, unit, core, number, intra=intra)

    _issue(out, node, make)


def _only_in_manuals(node: Node) -> str:
    """Refuse a spelling that the manuals have and the dialect lacks."""
    return (
        f"is written as in the manuals, which ptoas does not read; use {_IN_THE_DIALECT[node.name]}"
    )


_IN_THE_DIALECT = {
    "pto.set_cross_core": "pto.sync.set <PIPE_...>, id",
    "pto.wait_flag_dev": "pto.sync.wait <PIPE_...>, id",
    "pto.set_intra_block": "pto.set_intra_block <PIPE_...>, id",
    "pto.wait_intra_core": "pto.wait_intra_block <PIPE_...>, id",
}


def _manual_operands(node: Node) -> tuple[str | None, bool]:
    """Read `%core, %id` or `"PIPE", %id`: the pipe if one is named, and whether it is intra-block.

    The id alone decides who is signalled, so `%core` changes nothing.
    """
    node.takes(*[INTEGER] * (1 if node.literals else 2))
    return pipe(node) if node.literals else None, node.machine.is_a5 and "intra" in node.name


@ops.issue("pto.set_cross_core", rules=(_only_in_manuals,), outside_vecscope=True)
def manual_set(node: Node) -> Step:
    """Signal the other kind of core. With no pipe named, that follows the core's stores."""
    unit, intra = _manual_operands(node)

    def step(core: AICore, *operands: int) -> Op:
        number = own_id(node.site, core, operands[-1], intra=intra)
        return signal(node.site, unit or _STORE_PIPES[core.kind], core, number, intra=intra)

    return step


@ops.issue(
    "pto.wait_flag_dev", "pto.wait_intra_core", rules=(_only_in_manuals,), outside_vecscope=True
)
def manual_wait(node: Node) -> Step:
    """Wait for the other kind of core. With no pipe named, the scalar unit waits."""
    unit, intra = _manual_operands(node)

    def step(core: AICore, *operands: int) -> Op:
        number = own_id(node.site, core, operands[-1], intra=intra)
        return take(node.site, unit or SCALAR, core, number, intra=intra)

    return step


def _points_to_words(node: Node) -> str | None:
    type = node.operands[0].type
    fits = isinstance(type, PointerType) and type.element.name in ("i64", "u64", "i8", "u8")
    return None if fits else "needs a !pto.ptr to i64 or i8"


@ops.value("pto.set_ffts", rules=(_points_to_words,))
def set_ffts(node: Node) -> Step:
    """`pto.set_ffts` does nothing, since the simulated counters need no address."""
    return lambda core, address: None
