"""What `ptoas` asks of the communication ops, beyond what their builders need."""

from npusim.isa.numerics.formats import I32
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.syntax.types import MemRefType, PointerType, TileType, ViewType

_SESSION_RANGES = {
    "comm_block_offset": range(1 << 63),
    "queue_num": range(1, 1 << 31),
    "channel_group_idx": range(1 << 32),
}
_LEAST_SCRATCH_BYTES = 8


def tensor_views(node: Node) -> str | None:
    """Ask for tensor views rather than memrefs, and for positive sizes."""
    for value in node.operands:
        if isinstance(value.type, MemRefType):
            return f"needs {value.name} to be a tensor view or a partition, not a memref"
        if isinstance(value.type, ViewType) and (not value.type.shape or 0 in value.type.shape):
            return f"needs {value.name} to have dimensions, all of a positive size"
    return None


def static_views(node: Node) -> str | None:
    """Ask for views whose sizes are all in their types."""
    for value in node.operands:
        if isinstance(value.type, ViewType) and None in value.type.shape:
            return f"needs {value.name} to have a static shape"
    return None


def dynamic_only_in_partitions(node: Node) -> str | None:
    """Ask for a static shape of each view that is not a partition."""
    for value in node.operands:
        type = value.type
        if isinstance(type, ViewType) and None in type.shape and not type.is_partition:
            return f"needs {value.name} to have a static shape, or to be a partition"
    return None


def tiles_of_one_type(node: Node) -> str | None:
    """Ask for staging tiles, and an accumulator, that all have the same type."""
    tiles = [value for value in node.operands if isinstance(value.type, TileType)]
    odd = next((value for value in tiles if value.type != tiles[0].type), None)
    return f"needs {odd.name} to have the same type as {tiles[0].name}" if odd else None


def source_like_members(node: Node) -> str | None:
    """Ask for a source with the type of the group's members."""
    source, member = node.operands[0], node.operands[-1]
    return (
        None if source.type == member.type else f"needs {source.name} to have {member.name}'s type"
    )


def value_is_i32(node: Node) -> str | None:
    """Ask for a signal's value as i32."""
    value = node.operands[1]
    return None if value.type == I32 else f"needs {value.name} to be an i32"


def workspace_of_bytes(node: Node) -> str | None:
    """Ask for a workspace, the last operand, that is a pointer to bytes."""
    value = node.operands[-1]
    fits = isinstance(value.type, PointerType) and value.type.element.name in ("i8", "u8")
    return None if fits else f"needs {value.name} to be a !pto.ptr<i8>"


def session_settings(node: Node) -> str | None:
    """Ask for a scratch that holds a completion word, and for settings in their ranges."""
    type = node.operand_type(0, TileType)
    if type.rows * type.cols * type.element.size < _LEAST_SCRATCH_BYTES:
        return f"needs a scratch tile of at least {_LEAST_SCRATCH_BYTES} bytes"
    for name, allowed in _SESSION_RANGES.items():
        if (given := int(node.attribute(name, allowed.start))) not in allowed:
            return f"needs a {name} from {allowed.start} to {allowed[-1]}, not {given}"
    return None
