"""`timg2col`, which unfolds a feature map from L1 into L0A, and the registers that steer it.

The order of rows and columns is that of pto-isa's cpu/TImg2col.hpp, and the registers are those of
npu/{a2a3,a5}/TImg2col.hpp.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from npusim.base.errors import InputError, KernelError, UnsupportedError
from npusim.core.task import Task, flows
from npusim.core.work.aicore import BLOCK_BYTES, Transfer
from npusim.isa.numerics.convert import constant
from npusim.isa.numerics.formats import Array
from npusim.isa.pto.hardware.layout_records import flat_write
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import Tile, require_route
from npusim.isa.pto.ir.clauses import Clauses
from npusim.isa.pto.ir.facts import by_target
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ops.cube.operands import require_fits
from npusim.isa.pto.syntax.types import TileType
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import FRACTAL_ROWS, Pair, round_up

ops = OpTable()

_MODES = {f"{bank}_{how}": (bank, how == "auto") for bank in "ab" for how in ("manual", "auto")}
"""Which set of registers an op uses, and whether `timg2col` fills them itself."""
_SETTERS = {
    "pto.set_fmatrix": "fmatrix",
    "pto.set_img2col_rpt": "repeat",
    "pto.set_img2col_padding": "padding",
}
_FIELD_BITS = {"fmap": 16, "filter": 9, "stride": 8, "dilation": 8}


class Config(NamedTuple):
    """A feature map's `config`. Its first three fields go into the registers of those names."""

    fmatrix: tuple[int, ...]
    """The height and width, and the padding on the left, right, top and bottom."""
    repeat: int
    """The row blocks from one strip of the result to the next, which only A5 has."""
    padding: float
    filter: Pair
    stride: Pair
    dilation: Pair
    channels: int


def _config(node: Node, index: int) -> Config:
    """Read the `config` on the allocation of an operand."""
    image, value = node.operand_type(index, TileType).image, node.operands[index]
    owner = value.owner
    while owner and owner.name == "pto.tassign" and owner.operands:
        owner = owner.operands[0].owner
    fields = owner.attributes.get("config") if owner and image else None
    if not isinstance(fields, dict):
        raise InputError(f"{node.name} needs {value.name} to be a conv tile that has a config")

    def number(name: str, text: str | None = None) -> Any:
        word = (text or str(fields.get(name, ""))).partition(":")[0].strip()
        for kind in (int, float) if name == "pad_value" else (int,):
            with suppress(ValueError):
                return kind(word)
        raise InputError(f"the config of {value.name} needs a number as its {name}")

    def pair(name: str) -> Pair:
        sizes = number(f"{name}_h"), number(f"{name}_w")
        if not all(0 < size < 1 << _FIELD_BITS[name] for size in sizes):
            limit = (1 << _FIELD_BITS[name]) - 1
            raise InputError(f"{name}_h and {name}_w of {value.name} must be from 1 to {limit}")
        return sizes

    pads = [number("pad_list", text) for text in str(fields.get("pad_list", "")).split("x")]
    if len(pads) != 4 or not all(0 <= pad < 256 for pad in pads):
        raise InputError(f"the pad_list of {value.name} is four numbers below 256, as in 1x1x1x1")
    channels = number("channel_size") or image[0] * image[-1]
    plain = (number("repeat_time"), number("dst_mposition"), fields.get("transpose"))
    if plain != (1, 0, "false") or channels % image[-1]:
        raise UnsupportedError(
            f"{node.name} is supported only with repeat_time=1, dst_mposition=0, transpose=false "
            "and channels in whole blocks"
        )
    registers = (*pair("fmap"), *pads), number("dst_stride"), number("pad_value")
    return Config(*registers, pair("filter"), pair("stride"), pair("dilation"), channels)


def _registers(core: AICore) -> dict[tuple[str, str], Any]:
    """Make the registers, by name and bank. Until an op sets one, it is missing."""
    return {}


def _key(node: Node, register: str, bank: str) -> tuple[str, str]:
    """Name a register. A2 and A3 have two banks of `fmatrix` alone."""
    return register, bank if node.machine.is_a5 or register == "fmatrix" else "a"


@ops.value(*_SETTERS, pipe="S")
def set_register(node: Node) -> Step:
    """Fill one register from a feature map's `config`, for a `timg2col` in a manual mode."""
    node.require_operands(1)
    bank, automatic = node.choice("fmatrixMode", _MODES, "a_manual")
    register, config = _SETTERS[node.name], _config(node, 0)
    if automatic:
        node.illegal("takes only the modes a_manual and b_manual")

    def step(core: AICore, image: Tile) -> None:
        if not automatic:
            core.state(_registers)[_key(node, register, bank)] = getattr(config, register)

    return step


@ops.issue(
    "pto.timg2col",
    pipe="MTE1",
    types=by_target(a3="i8 u8 f16 bf16 f32", a5="i8 u8 i16 u16 i32 u32 f16 bf16 f32"),
)
def timg2col(node: Node) -> Step:
    """`left[i, j]` is element `pos_k + j` of the filter's window at output pixel `pos_m + i`.

    A window's elements go by channel block, then filter row, filter column and channel.
    """
    clauses = Clauses(node, "dst", "image", "pos_m", "pos_k")
    require_route(node, "l0a", "l1")
    own, type = _config(node, 1), node.operand_type(0, TileType)
    element, width = type.element, BLOCK_BYTES // type.element.size
    image_type = node.operand_type(1, TileType)
    if (image_type.element, image_type.cols) != (element, width):
        raise InputError(f"{node.name} needs an image of {element} in blocks of {width} channels")
    if type.slayout != "row_major":
        node.illegal(f"needs {node.operands[0].name} to have slayout=row_major")
    bank, automatic = node.choice("fmatrixMode", _MODES, "a_manual")
    keys = {register: _key(node, register, bank) for register in _SETTERS.values()}

    def configured(core: AICore) -> Config:
        registers = core.state(_registers)
        if automatic:
            registers.update({key: getattr(own, name) for name, key in keys.items()})
        if unset := [op for op, name in _SETTERS.items() if keys[name] not in registers]:
            message = f"{node.name} takes whatever an earlier kernel left in its registers"
            hint = f"put {' and '.join(unset)} before it, or use the mode {bank}_auto"
            core.device.report(node.finding("device", "warning", message, hint))
        return own._replace(**{n: registers[key] for n, key in keys.items() if key in registers})

    def step(core: AICore, left: Tile, image: Tile, *positions: int) -> Task:
        config, operands = configured(core), (left, image, *positions)
        corner = [(clauses.operands(word, operands) or (0,))[0] for word in ("pos_m", "pos_k")]
        for name, position in zip(("pos_m", "pos_k"), corner, strict=True):
            require_fits(name, position, 16)
        rows, cols = left.shape[0], min(round_up(left.shape[1], width), type.cols)
        height = round_up(rows if left.type.compact == "normal" else type.rows, FRACTAL_ROWS)
        if node.machine.is_a5 and cols > width and config.repeat * FRACTAL_ROWS != height:
            message = f"the card lays {left.name} out for {config.repeat * FRACTAL_ROWS} rows"
            hint = f"set dst_stride={height // FRACTAL_ROWS}"
            core.device.report(node.finding("device", "error", f"{message}, not {height}", hint))
        pixels = config.fmatrix[0] * config.fmatrix[1]
        read = image.region(config.channels // width * pixels, width)
        places = _places(config, width, corner[0] + np.arange(rows), corner[1] + np.arange(cols))
        work = Transfer("l1", "l0a", rows * cols * element.size, cols // width, True)
        scalars = places, constant(config.padding, element)
        task = Task(node.site, node.pipe, work, _unfold, [read], [left.region(rows, cols)], scalars)
        return flat_write(core, task)

    return step


def _places(config: Config, width: int, pixels: Array, taps: Array) -> Array:
    """Where in the image each element of the result lies, or -1 if it is padding."""
    height, across, left, right, top, bottom = config.fmatrix
    (filter_h, filter_w), (dilation_h, dilation_w) = config.filter, config.dilation
    out_h = (height + top + bottom - dilation_h * (filter_h - 1) - 1) // config.stride[0] + 1
    out_w = (across + left + right - dilation_w * (filter_w - 1) - 1) // config.stride[1] + 1
    if min(out_h, out_w) <= 0:
        raise KernelError("the filter is larger than the padded feature map")
    out_y, out_x = np.divmod(pixels[:, None], out_w)
    block, tap = np.divmod(taps // width, filter_h * filter_w)
    y = out_y * config.stride[0] + tap // filter_w * dilation_h - top
    x = out_x * config.stride[1] + tap % filter_w * dilation_w - left
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < across)
    inside &= (out_y < out_h) & (block * width < config.channels)
    return np.where(inside, ((block * height + y) * across + x) * width + taps % width, -1)


@flows("move")
def _unfold(image: Array, places: Array, padding: Array) -> Array:
    return np.append(image.ravel(), padding)[places]
