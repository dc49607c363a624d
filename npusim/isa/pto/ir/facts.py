"""What is known of an op besides its meaning. The facts stand beside the op's definition:

    @ops.issue("pto.tscatter", price="gather", pipe=by_target(a3="S", a5="V"))

A builder reads them as `node.facts`, for the node's machine. Passes over the text, such as
liveness, read them through the registry, so that none keeps a list of op names.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from npusim.base.finding import Finding
from npusim.core.task import Flow
from npusim.core.work.vector import PriceClass
from npusim.machines import Machine

if TYPE_CHECKING:
    from npusim.isa.pto.ir.node import Node

T = TypeVar("T")
Price = PriceClass | tuple[PriceClass, ...]
Rule = Callable[["Node"], str | None]
"""Says why `ptoas` would refuse an op, in words that follow the op's name, or returns None."""
Pitfall = Callable[..., Finding | None]
"""Is given the node and the op's operands, less its scratch tile, and says what the card would get
wrong. It runs once for each set of addresses, valid shapes and integers."""
Overlap = Literal["never", "exact", "forward", "any"]
"""How a result may lie on a source: not at all; element on element, or earlier if the rows are done
one by one; earlier in any case, since writing never overtakes reading; or anyhow."""


class _ByTarget(NamedTuple):
    a3: Any
    a5: Any


def by_target(*, a3: T, a5: T) -> T:
    """State a fact that differs between the targets. A2 shares A3's."""
    return cast(T, _ByTarget(a3, a5))


class Need(NamedTuple):
    """How many bytes the device library works in, besides an op's sources and results."""

    size: Callable[..., int | tuple[int, int]]
    """A function of the op's operands, less its scratch tile. It gives a count of bytes, or the
    rows and the bytes in each, which lie at the scratch tile's own pitch. Zero means none."""
    description: str
    """The same in a few words, for the docs and for hints: `256 bytes for each row`."""


class Scratch(NamedTuple):
    """A tile that an op may be given to work in."""

    at: int
    """Its position among the operands; a negative one counts from the end."""
    need: Need | None = None
    """How much of it is overwritten. If this is not stated, all of it is."""
    on_a5: bool = False
    """Whether A5 uses it too. There most ops work in registers, and leave the tile alone."""
    pipe: str | None = None
    """The pipe that writes it before the op reads it, if that is not the op's own."""
    may_share: bool = False
    """Whether it may start where a source or the result does, since it is worked on in order."""


class Flag(NamedTuple):
    """A flag that the device library sets and then waits for, inside an op."""

    source: str
    target: str
    event: int = 0


V_TO_S = Flag("V", "S")
S_TO_V = Flag("S", "V")


class Facts(NamedTuple):
    """The facts of one op. Any of them may be stated `by_target`."""

    operation: str = ""
    """The arithmetic at its heart. For an elementwise op, a function of `isa/tile/elementwise`."""
    flow: Flow | None = None
    """What each element of a result is computed from. If none is stated, `npusim why` tries."""
    price: Price | None = None
    """The price class of a vector instruction, or that of each instruction in a tile op's chain."""
    pipe: str | None = None
    """The pipe that runs it, if its operands do not decide that."""
    routes: Mapping[tuple[str, str], str] | None = None
    """The pipe for each pair of buffers, source and target, between which it can move data."""
    overlap: Overlap | tuple[Overlap, ...] | None = None
    """How a tile op's results may lie on its sources: one rule, or one for each of the task's."""
    scratch: Scratch | None = None
    hidden_ub: Need | None = None
    """What the library overwrites at the top of UB, when the op is given no scratch tile."""
    flags_before: tuple[Flag, ...] = ()
    """The flags with which the library orders its pipes before the op's work."""
    flags_after: tuple[Flag, ...] = ()
    """The flags with which the library orders its pipes after the op's work."""
    pitfalls: tuple[Pitfall, ...] = ()
    """The ways in which the card silently computes something else, such as a field that wraps."""
    types: str | None = None
    """The element types that `ptoas` accepts, such as `f16 f32`; empty if the target lacks it."""
    typed_operand: int = 0
    """Which operand `types` is about, counting only those that have elements, and then results."""
    rules: tuple[Rule, ...] = ()
    """What else `ptoas` asks of the op. They are applied once its builder has accepted it."""
    operand_order: tuple[int, ...] = ()
    """The order in which `operation` takes an instruction's operands, if not that of the text."""

    explicit_sync: bool = False
    """A function that holds this op has its sync written out, so none is assumed for it."""
    sets_mode: bool = False
    """What it sets may outlast the kernel, so the core's state is checked when the kernel ends."""
    outside_vecscope: bool = False
    """`ptoas` refuses it inside a vector scope."""
    pure: bool = False
    """It has no effect but its results, and those of the ops in its regions."""
    idempotent: bool = False
    """It has an effect, which a polling loop can repeat without changing anything."""
    repeatable: bool = False
    """What it gives follows from its operands, CTRL and its flags, and it changes no other state.
    So a run without values may replay it, wherever in GM its view has moved."""
    loads: bool = False
    """Its results come from memory."""
    copies_in: bool = False
    """It copies from GM to a buffer and does nothing else, so a loop may poll with it."""
    uniform: bool = False
    """SIMT threads may run it too, once for all of them."""
    pauses: bool = False
    """SIMT threads wait at it. Its step returns the reason."""

    def on(self, machine: Machine) -> "Facts":
        """Choose each fact that was stated `by_target` for a machine."""
        return _chosen(self, int(machine.is_a5))

    def over(self, defaults: "Facts") -> "Facts":
        """Fill in the facts that are not stated here from another set."""
        triples = zip(self, NO_FACTS, defaults, strict=True)
        return Facts._make(default if own == unset else own for own, unset, default in triples)


NO_FACTS = Facts()


def for_each_target(facts: Facts) -> tuple[Facts, Facts]:
    """Give an op's facts on A2 and A3, and then on A5."""
    return _chosen(facts, 0), _chosen(facts, 1)


def _chosen(stated: tuple[Any, ...], target: int) -> Facts:
    return Facts._make([each[target] if type(each) is _ByTarget else each for each in stated])
