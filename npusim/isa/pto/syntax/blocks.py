"""Turns the blocks of a region into one op, so that every region is a plain list of ops.

The op is `cf.blocks`, and has a region for each block. In a branch, the attribute `successors`
numbers those regions, and the operands end with the arguments of each successor in turn.
"""

from npusim.base.errors import InputError, LimitError
from npusim.isa.pto.syntax.tree import BLOCKS, JUMPS, TERMINATORS, Operation, Region, Value

MAX_BLOCKS = 1024


def join_blocks(entry: Region, labelled: dict[str, Region]) -> Region:
    """Build one region from several blocks. All but the entry's last op stay outside them."""
    first = entry.operations[-1]
    if len(labelled) > MAX_BLOCKS:
        raise LimitError(f"a region has more than the limit of {MAX_BLOCKS} blocks", first.location)
    blocks = [Region([], [first]), *labelled.values()]
    numbers = {label: number for number, label in enumerate(labelled, 1)}
    successors = [_resolve(block.operations[-1], numbers) for block in blocks]
    _require_dominance(blocks, successors)
    span = first.span[0], blocks[-1].operations[-1].span[1]
    blocks = _definitions_first(blocks, successors)
    ends = [block.operations[-1] for block in blocks]
    joined = Operation(BLOCKS, first.location, [], (), {}, blocks, span=span)
    operations = [*entry.operations[:-1], joined]
    if end := next((end for end in ends if end.name in TERMINATORS), None):
        joined.results = [Value(v.name, v.type, v.location, joined) for v in end.operands]
        results = tuple(joined.results)
        operations.append(Operation(end.name, end.location, [], results, {}, [], span=end.span))
    return Region(entry.arguments, operations)


def _resolve(end: Operation, numbers: dict[str, int]) -> list[int]:
    """Replace the labels in a block's last op by their numbers."""
    if end.name not in JUMPS:
        return []
    labels = end.attributes.get("successors", [])
    for label in labels:
        if label not in numbers:
            raise InputError(f"there is no block {label} to branch to", end.location)
    end.attributes["successors"] = [numbers[label] for label in labels]
    return end.attributes["successors"]


def _homes(blocks: list[Region]) -> dict[Value, int]:
    """The number of the block that defines each value."""
    return {
        value: number
        for number, block in enumerate(blocks)
        for value in (*block.arguments, *(v for op in block.operations for v in op.results))
    }


def _definitions_first(blocks: list[Region], successors: list[list[int]]) -> list[Region]:
    """Reorder the blocks, if that is needed to put each definition before its uses."""
    homes = _homes(blocks)
    if not any(
        homes.get(value, 0) > number
        for number, block in enumerate(blocks)
        for op in block.operations
        for user in op.walk()
        for value in user.operands
    ):
        return blocks
    order = [0]  # A breadth-first search meets a block only after all that dominate it.
    for number in order:
        order += [each for each in dict.fromkeys(successors[number]) if each not in order]
    for number in order:
        successors[number][:] = map(order.index, successors[number])
    return [blocks[number] for number in order]


def _require_dominance(blocks: list[Region], successors: list[list[int]]) -> None:
    """Refuse the use of a value that some path to the use does not define."""
    homes = _homes(blocks)
    bypassing = {home: _reached(successors, avoiding=home) for home in set(homes.values())}
    for number, block in enumerate(blocks):
        for user in (inner for op in block.operations for inner in op.walk()):
            for value in user.operands:
                if value in homes and number in bypassing[homes[value]]:
                    message = f"{value.name} is not defined on every path to this use"
                    raise InputError(
                        message, user.location, value.location.labelled("defined here")
                    )


def _reached(successors: list[list[int]], avoiding: int) -> set[int]:
    """Find the blocks that can be reached from the first without going through `avoiding`."""
    reached, pending = set(), [0]
    while pending:
        number = pending.pop()
        if number != avoiding and number not in reached:
            reached.add(number)
            pending += successors[number]
    return reached
