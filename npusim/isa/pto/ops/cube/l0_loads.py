"""Loads of operands and MX scales from L1 into L0, exactly as their controls say."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from npusim.base.finding import Finding
from npusim.core.task import Operand, Task, copy
from npusim.core.work.aicore import BLOCK_BYTES, Transfer
from npusim.isa.numerics.convert import repack_nibbles
from npusim.isa.numerics.formats import FORMATS, U8, Array
from npusim.isa.pto.hardware.scales import scale_pointer
from npusim.isa.pto.hardware.state import AICore
from npusim.isa.pto.hardware.values import (
    Buffer,
    Pointer,
    element_of,
    require_aligned,
)
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.ir.operand_rules import pointers, same_width
from npusim.isa.pto.ops.cube import layout_checks
from npusim.isa.pto.ops.cube import load_rules as rules
from npusim.isa.pto.ops.cube.controls import (
    DATA_NAMES,
    FIELD_BITS,
    SCALE_NAMES,
    Form,
    LoadControls,
    data_controls,
    scale_controls,
)
from npusim.isa.pto.ops.cube.operands import operand_layout, require_fits
from npusim.isa.pto.translate.registry import OpTable, Step
from npusim.memory.layout import (
    FRACTAL_BYTES,
    FRACTAL_ROW_BYTES,
    FRACTAL_ROWS,
    FRAGMENT_BYTES,
    nz,
)

ops = OpTable(explicit_sync=True, pipe="MTE1")
_ENDS = pointers(2), same_width

_RANGES_SHOWN = 4


def _describe(
    names: Sequence[str], controls: LoadControls, source: Operand, target: Operand
) -> str:
    settings = " ".join(f"{name}={value}" for name, value in zip(names, controls, strict=True))
    return f"{settings}; reads {_ranges(source)}; writes {_ranges(target)}"


def _ranges(operand: Operand) -> str:
    accesses = operand.accesses("read")
    if not accesses:
        return "nothing"
    spans = sorted(
        (start, start + each.size) for each in accesses for start in each.starts().tolist()
    )
    texts = [f"[{low}, {high})" for low, high in spans]
    if len(texts) > _RANGES_SHOWN:
        texts = [*texts[:2], "...", texts[-1]]
    return f"{accesses[0].space.name.upper()} {', '.join(texts)}"


def _require_fields(names: Sequence[str], controls: LoadControls) -> None:
    for name, value, bits in zip(names, controls, FIELD_BITS, strict=True):
        require_fits(name, value, bits)


def _transposed_pairs(pairs: Array) -> Array:
    return repack_nibbles(pairs, axis=1).T


def _load_scales(
    node: Node, core: AICore, source: Pointer, target: Pointer, controls: LoadControls
) -> Task:
    _require_fields(SCALE_NAMES, controls)
    first = source.plus((controls.row * controls.source_stride + controls.col) * FRAGMENT_BYTES)
    require_aligned(first)
    run = controls.cols * FRAGMENT_BYTES
    read = first.window(U8, (controls.rows, controls.source_stride * FRAGMENT_BYTES), (run, 1))
    written = target.window(U8, (controls.rows, controls.target_stride * FRAGMENT_BYTES), (run, 1))
    work = Transfer("l1", target.space.name.removesuffix("_mx"), controls.rows * run, controls.rows)
    task = Task(node.site, "MTE1", work, copy, [read], [written])
    task.describe = partial(_describe, SCALE_NAMES, controls, read, written)
    layout_checks.check_scale_load(core, task, first, target, controls)
    return task


class DataLoad:
    """A static load of an operand. Its methods take the numbers that follow its two pointers."""

    def __init__(self, node: Node) -> None:
        self.site = node.site
        self.form, self.element = Form(node, DATA_NAMES), element_of(node, 0)
        self._always_transposes = bool(node.attribute("transpose"))
        if node.name.endswith("_s4"):
            node.require_operands(9)
            self.element = self.element if self.element.packed > 1 else FORMATS["i4x2"]

    def transposes(self, numbers: Sequence[int]) -> bool:
        """Whether the load transposes, as an attribute says, or for FP4 a seventh number."""
        return self._always_transposes or any(numbers[len(DATA_NAMES) :])

    def controls(self, numbers: Sequence[int]) -> LoadControls:
        """The six controls, as given or as ptoas derives them."""
        if self.form.full:
            return self.form.controls(numbers)
        return data_controls(self.element, *self.form.shape(numbers), self.transposes(numbers))

    def warnings(self, numbers: Sequence[int]) -> Iterator[Finding]:
        """Yield the warnings that follow from the controls, whatever L1 holds."""
        controls, transposes = self.controls(numbers), self.transposes(numbers)
        if self.element.packed > 1 and not self.form.full:
            _, _, (_, start_col) = self.form.shape(numbers)
            if start_col:
                yield layout_checks.halved_start(self.site, start_col, controls, transposes)
        if transposes:
            yield from layout_checks.partial_squares(self.site, self.element, controls)

    def task(self, core: AICore, source: Pointer, target: Pointer, numbers: Sequence[int]) -> Task:
        """Move whole fractals. Transposed, they land as the NZ image of their transpose."""
        element, controls, transposes = (
            self.element,
            self.controls(numbers),
            self.transposes(numbers),
        )
        _require_fields(DATA_NAMES, controls)
        first = source.plus((controls.col * controls.source_stride + controls.row) * FRACTAL_BYTES)
        width = FRACTAL_ROW_BYTES // element.size
        rows, cols = controls.rows * FRACTAL_ROWS, controls.cols * width
        in_l1 = nz(controls.source_stride * FRACTAL_ROWS, width, element.size)
        read = first.matrix(element, in_l1, (rows, cols), BLOCK_BYTES)
        size = rows * cols * element.size
        work = Transfer("l1", target.space.name, size, controls.cols, transposes)
        compute: Callable[[Array], Array] = copy
        if transposes:
            rows, cols = cols * element.packed, rows // element.packed
            compute = _transposed_pairs if element.packed > 1 else np.transpose
        height = controls.target_stride * FRACTAL_ROWS
        in_l0 = operand_layout(core, target.space.name, height, cols, element)
        written = target.matrix(element, in_l0, (rows, cols), FRACTAL_BYTES)
        task = Task(self.site, "MTE1", work, compute, [read], [written])
        task.describe = partial(_describe, DATA_NAMES, controls, read, written)
        layout_checks.check_data_load(core, task, first, target, element, controls, transposes)
        return task


@ops.issue("pto.mte_l1_l0a", "pto.mte_l1_l0b", rules=(*_ENDS, rules.data_controls))
@ops.issue(
    "pto.load_cbuf_to_ca",
    "pto.load_cbuf_to_cb",
    "pto.load_cbuf_to_ca_s4",
    "pto.load_cbuf_to_cb_s4",
    rules=(*_ENDS, rules.raw_types, rules.data_controls),
)
def load_data(node: Node) -> Step:
    load = DataLoad(node)

    def step(core: AICore, source: Buffer, target: Buffer, *numbers: int) -> Task:
        for finding in load.warnings(numbers):
            core.device.report(finding)
        return load.task(core, source.pointer, target.pointer, numbers)

    return step


@ops.issue(
    "pto.mte_l1_l0a_mx",
    "pto.mte_l1_l0b_mx",
    rules=(*_ENDS, rules.scale_controls, rules.scale_addresses),
)
@ops.issue("pto.load_cbuf_to_ca_mx", "pto.load_cbuf_to_cb_mx", rules=(*_ENDS, rules.scale_controls))
def load_scales(node: Node) -> Step:
    """Load MX scales. A wrapper names their operand's address, and a raw load their own."""
    form, element = Form(node, SCALE_NAMES), element_of(node, 0)
    raw = node.name.startswith("pto.load")

    def step(core: AICore, source: Buffer, target: Buffer, *numbers: int) -> Task:
        if form.full:
            controls = form.controls(numbers)
        else:
            controls = scale_controls(element, *form.shape(numbers), form.right)
        start = scale_pointer(core, target.pointer)
        if raw:
            start = start._replace(address=target.pointer.address)
        return _load_scales(node, core, source.pointer, start, controls)

    return step
