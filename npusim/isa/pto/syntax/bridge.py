"""Reads later PTOAS's `pto.bridge.*` ops as the tile ops that they were lowered from.

With the `vpto` backend, `ptoas` calls pto-isa's C++ for pipes and for some products. The call has
addresses as its operands, and the tile types in a `spec`: its own, its pipe's or its instance's.
"""

from collections.abc import Callable, Mapping
from typing import Any

from npusim.base.errors import Error, InputError, UnsupportedError
from npusim.isa.pto.syntax.tree import Group, Item, Operation, Value
from npusim.isa.pto.syntax.type_reader import read_type

Spec = Mapping[str, str]
_CALLS = ("pto.bridge.call", "pto.bridge.object.create")
_PIPE_FIELDS = {
    "dirMask": "dir_mask",
    "slotSize": "slot_size",
    "slotNum": "slot_num",
    "flagBase": "flag_base",
}


def expand_bridges(module: Operation) -> None:
    """Replace every call of a bridge in a module."""
    instances = {
        str(op.attributes.get("sym_name", next(iter(op.literals), ""))).lstrip("@"): op
        for op in module.walk()
        if op.name == "pto.bridge.instance"
    }
    specs: dict[Value, Spec] = {}
    expansions = {}
    for op in module.walk():
        if op.name in _CALLS:
            try:
                expansions[op] = _expand(op, instances, specs)
            except Error as error:
                raise error.at(op.location) from None
    for region in [region for op in module.walk() for region in op.regions]:
        region.operations = [new for op in region.operations for new in expansions.get(op, [op])]


def _expand(
    op: Operation, instances: Mapping[str, Operation], specs: dict[Value, Spec]
) -> list[Operation]:
    entry = str(op.attributes.get("entry", next(iter(op.literals), "")))
    if entry not in _ENTRIES:
        hint = "run the kernel as it was before `ptoas` lowered it"
        raise UnsupportedError(f"the bridge entry '{entry[:40]}' is not supported", hint=hint)
    expand, operands, results = _ENTRIES[entry]
    if (len(op.operands), len(op.results)) != (operands, results):
        raise InputError(f"{entry} has {operands} operand(s) and {results} result(s)")
    instance = instances.get(str(op.attributes.get("instance")).lstrip("@"), op)
    spec = op.attributes.get("spec") or instance.attributes.get("spec") or specs.get(op.operands[0])
    if not isinstance(spec, dict):
        raise InputError(f"{entry} needs a spec")
    specs.update(dict.fromkeys(op.results, spec))
    return expand(op, spec)


def _made(call: Operation, name: str, *items: Item, **attributes: Any) -> Operation:
    """Make an op that stands at a call's place in the text."""
    return Operation(name, call.location, [], items, attributes, [], span=call.span)


def _giving(op: Operation, result: Value) -> Operation:
    op.results, result.owner = [result], op
    return op


def _field(spec: Spec, key: str) -> str:
    if key not in spec:
        raise InputError(f"this bridge's spec lacks its {key}")
    return spec[key]


def _number(spec: Spec, key: str) -> int:
    if not (text := _field(spec, key)).isdecimal() or len(text) > 9:
        raise InputError(f"the {key} of this bridge's spec must be a whole number")
    return int(text)


def _tile(call: Operation, spec: Spec, role: str, address: Value | None = None) -> Operation:
    """Make the op that names the tile with this role in a spec."""
    type = read_type(_field(spec, role).removeprefix("<").removesuffix(">"), {})
    if address is None:
        op = _made(call, "pto.declare_tile")
    else:
        op = _made(call, "pto.alloc_tile", Group("addr", (address,)))
    return _giving(op, Value(address.name if address else f"%{role}", type, call.location))


def _product(call: Operation, spec: Spec) -> list[Operation]:
    accumulates = len(call.operands) == 4
    roles = ("dst", "accIn", "lhs", "rhs") if accumulates else ("dst", "lhs", "rhs")
    tiles = [_tile(call, spec, *pair) for pair in zip(roles, call.operands, strict=True)]
    target, *sources = (tile.results[0] for tile in tiles)
    name = "pto.tmatmul.acc" if accumulates else "pto.tmatmul"
    operands = Group("ins", tuple(sources)), Group("outs", (target,))
    return [*tiles, _made(call, name, *operands, accPhase=spec.get("accPhase", "unspecified"))]


def _initialize(call: Operation, spec: Spec) -> list[Operation]:
    fields = {name: _number(spec, key) for key, name in _PIPE_FIELDS.items()}
    nosplit = spec.get("nosplit") == "true"
    op = _made(call, "pto.initialize_l2l_pipe", *call.operands, nosplit=nosplit, **fields)
    return [_giving(op, call.results[0])]


def _split(spec: Spec) -> int:
    return _number(spec, "split") if "split" in spec else 0


def _push(call: Operation, spec: Spec) -> list[Operation]:
    pipe, address = call.operands
    tile = _tile(call, spec, "producer", address)
    return [tile, _made(call, "pto.tpush", *tile.results, pipe, split=_split(spec))]


def _pop(call: Operation, spec: Spec) -> list[Operation]:
    """Pop a tile, and give its address."""
    tile = _tile(call, spec, "consumer")
    pop = _made(call, "pto.tpop", *tile.results, *call.operands, split=_split(spec))
    return [tile, pop, _giving(_made(call, "pto.castptr", *tile.results), call.results[0])]


def _free(call: Operation, spec: Spec) -> list[Operation]:
    return [_made(call, "pto.tfree", *call.operands, split=_split(spec))]


_ENTRIES: dict[str, tuple[Callable[[Operation, Spec], list[Operation]], int, int]] = {
    "cube_tmatmul": (_product, 3, 0),
    "cube_tmatmul_acc": (_product, 4, 0),
    "pipe_init": (_initialize, 1, 1),
    "pipe_push": (_push, 2, 0),
    "pipe_pop": (_pop, 1, 1),
    "pipe_free": (_free, 1, 0),
}
"""What expands each entry, and how many operands and results it has."""
