"""What is known of an op besides its meaning. The facts stand beside the op's definition:

    @ops.issue("pto.tscatter", price="gather", pipe=by_target(a3="S", a5="V"))

A builder reads them as `node.facts`, for the node's machine. Passes over the text, such as
liveness, read them through the registry, so that none keeps a list of op names.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from npusim.core.work.vector import PriceClass
from npusim.machines import Machine

if TYPE_CHECKING:
    from npusim.isa.pto.ir.node import Node

T = TypeVar("T")
Price = PriceClass | tuple[PriceClass, ...]
Rule = Callable[["Node"], str | None]
"""Says why `ptoas` would refuse an op, in words that follow the op's name, or returns None."""


class _ByTarget(NamedTuple):
    a3: Any
    a5: Any


def by_target(*, a3: T, a5: T) -> T:
    """State a fact that differs between the targets. A2 shares A3's."""
    return cast(T, _ByTarget(a3, a5))


class Scratch(NamedTuple):
    """A tile that an op may be given to work in."""

    at: int
    """Its position among the operands; a negative one counts from the end."""
    on_a5: bool = False
    """Whether A5 uses it too. There most ops work in registers, and leave the tile alone."""


class Facts(NamedTuple):
    """The facts of one op. Any of them may be stated `by_target`."""

    operation: str = ""
    """The arithmetic at its heart. For an elementwise op, a function of `isa/tile/elementwise`."""
    price: Price | None = None
    """The price class of a vector instruction, or that of each instruction in a tile op's chain."""
    pipe: str | None = None
    """The pipe that runs it, if its operands do not decide that."""
    scratch: Scratch | None = None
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
    outside_vecscope: bool = False
    """`ptoas` refuses it inside a vector scope."""
    pure: bool = False
    """It has no effect but its results, and those of the ops in its regions."""
    idempotent: bool = False
    """It has an effect, which a polling loop can repeat without changing anything."""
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
        stated: tuple[Any, ...] = self
        target = int(machine.is_a5)
        return Facts._make(each[target] if type(each) is _ByTarget else each for each in stated)

    def over(self, defaults: "Facts") -> "Facts":
        """Fill in the facts that are not stated here from another set."""
        triples = zip(self, NO_FACTS, defaults, strict=True)
        return Facts._make(default if own == unset else own for own, unset, default in triples)


NO_FACTS = Facts()
