"""Small kernels that use SDMA, as text."""

import numpy as np
import pytest

from tests.support import load_text

targets = pytest.mark.parametrize("target", ["a3", "a5"])
syntaxes = pytest.mark.parametrize("syntax", ["struct", "handle"])

_ALIASES = """!p = !pto.ptr<i8, gm>
!p32 = !pto.ptr<i32, gm>
!p64 = !pto.ptr<i64, gm>
!struct = !pto.struct<i64, i64, i32, i32, i32, i32, i64, i64, i32, i32, i32, i32, i32>
!handle = !pto.dma_session<sdma>
!scratch = !pto.tile_buf<vec, 1x256xi8>
!session = !pto.async_session
!event = !pto.async_event
!context = !pto.prefetch_async_context"""
COPY = "%dst: !p, %src: !p, %template: !p, %n: i64"


def kernel(parameters, *body):
    """A vector kernel. It has `%c0` to `%c12` as indices, `%i0`... as i32 and `%l0`... as i64."""
    types = {"c": "index", "i": "i32", "l": "i64"}
    constants = [f"%{c}{n} = arith.constant {n} : {t}" for c, t in types.items() for n in range(13)]
    head = "module attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {"
    function = f"func.func @kernel({parameters}) attributes {{pto.entry}} {{"
    return "\n".join([_ALIASES, head, function, " ".join(constants), *body, "return } }"])


def run(text, target, *args, settings=None, **options):
    return load_text(text, target, settings=settings).run(*args, **options)


def kinds(result):
    return [finding.kind for finding in result.findings if finding.severity != "note"]


def pattern(size):
    return ((31 * np.arange(size) + 7) & 255).astype(np.uint8)


def init(syntax="struct", template="%template"):
    if syntax == "handle":
        return f"%s = pto.session_init {template} : !p -> !handle"
    return f"%s = pto.declare_struct -> !struct\npto.session_init %s, {template} : !struct, !p"


def post(syntax="struct", attributes="", operands="%dst, %src, %n", name="%record"):
    op = f"pto.sdma_gm_gm {operands} session(%s) {{{attributes}}} : !p, !p, i64, !{syntax}"
    return f"{name} = {op} -> !p64" if syntax == "handle" else op


def drain(tag=""):
    """Spin until the channel of `%record` is empty."""
    return """%tail_at# = pto.ld_dev %record[%c2] : !p64 -> i64
    %head_at# = pto.ld_dev %record[%c3] : !p64 -> i64
    %tail_word# = pto.castptr %tail_at# : i64 -> !p32
    %head_word# = pto.castptr %head_at# : i64 -> !p32
    %goal# = pto.ld_dev %tail_word#[%c0] : !p32 -> i32
    scf.while : () -> () {
      %head# = pto.ld_dev %head_word#[%c0] : !p32 -> i32
      %busy# = arith.cmpi ne, %head#, %goal# : i32
      scf.condition(%busy#)
    } do { scf.yield }""".replace("#", tag)


def slices(step="%n"):
    """`%to` and `%from`: this block's part of each buffer."""
    return f"""%block = pto.get_block_idx
    %skipped = arith.muli %block, {step} : i64
    %start = arith.index_cast %skipped : i64 to index
    %to = pto.addptr %dst, %start : !p -> !p
    %from = pto.addptr %src, %start : !p -> !p
    %channel = arith.trunci %block : i64 to i32"""


def on_rank(rank, *body):
    return "\n".join(
        [f"%is{rank} = arith.cmpi eq, %rank, %i{rank} : i32", f"scf.if %is{rank} {{", *body, "}"]
    )


def view(name, pointer, shape, element="i8", strides=None):
    """A view `%name` of a pointer."""
    strides = strides or [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    numbers = {f"%{name}_{n}": value for n, value in enumerate([*shape, *strides])}
    names, type = list(numbers), view_type(shape, element)
    lines = [f"{each} = arith.constant {value} : index" for each, value in numbers.items()]
    sizes, steps = ", ".join(names[: len(shape)]), ", ".join(names[len(shape) :])
    made = f"pto.make_tensor_view {pointer}, shape = [{sizes}], strides = [{steps}] : {type}"
    return " ".join([*lines, f"%{name} = {made}"])


def view_type(shape, element="i8"):
    return f"!pto.tensor_view<{'x'.join(map(str, shape))}x{element}>"


def session(attributes="", address="%l0", name="%s"):
    return f"""{name}_scratch = pto.alloc_tile addr = {address} : !scratch
    {name} = pto.comm.build_async_session({name}_scratch, %workspace : !scratch, !p) {{{attributes}}} -> !session"""


def transfer(verb, size, name="%e", operands="%to, %from, %s"):
    type = view_type([size])
    return f"{name} = pto.comm.{verb}_async({operands} : {type}, {type}, !session) -> !event"


def wait(event="%e", name="%done"):
    return f"{name} = pto.comm.wait_async_event({event}, %s : !event, !session) -> i1"


def tile_level(size, *body, more=""):
    """`%to` and `%from` are views of `size` bytes."""
    views = view("to", "%dst", [size]), view("from", "%src", [size])
    return kernel(f"%dst: !p, %src: !p, %workspace: !p{more}", *views, *body)


_ENTRY_WORDS = {  # by the index of the 32-bit word; the length goes in the last
    "a3": ({0: 0x0B, 3: 0xF00000, 4: 0xDE00, 12: 255}, 7),
    "a5": ({0: 0x80B, 3: 0xFE0000, 4: 0xF00}, 12),
}
_DOORBELLS = {
    "st_dev": "pto.st_dev %next, %registers[%c0] : !p32, i32",
    "scalar": "pto.store_scalar %next, %registers[%c2] : !p32, i32",
    "none": "",
    "mte3": """%ub = pto.castptr %l0 : i64 -> !pto.ptr<i32, ub>
    pto.store_scalar %next, %ub[%c0] : !pto.ptr<i32, ub>, i32
    pto.set_flag[<PIPE_S>, <PIPE_MTE3>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_S>, <PIPE_MTE3>, <EVENT_ID0>]
    %bell = pto.addptr %registers, %c2 : !p32 -> !p32
    pto.copy_ubuf_to_gm %ub, %bell, %l0, %l1, %l4, %l0, %l4, %l4 {vpto.byte_granular}
        : !pto.ptr<i32, ub>, !p32, i64, i64, i64, i64, i64, i64""",
}


def by_hand(target, *after, doorbell=None, flush=True):
    """One entry, written field by field, and its doorbell."""
    words, length = _ENTRY_WORDS[target]
    stores = [
        f"%w{n} = arith.constant {word} : i32 pto.store_scalar %w{n}, %entry[%c{n}] : !p32, i32"
        for n, word in words.items()
    ]
    return kernel(
        COPY,
        """%slots = pto.castptr %template : !p -> !p64
        %context = pto.ld_dev %slots[%c0] : !p64 -> i64
        %record = pto.castptr %context : i64 -> !p64
        %ring = pto.ld_dev %record[%c0] : !p64 -> i64
        %base = pto.ld_dev %record[%c1] : !p64 -> i64
        %registers = pto.castptr %base : i64 -> !p32
        %tail_at = pto.ld_dev %record[%c2] : !p64 -> i64
        %tail_word = pto.castptr %tail_at : i64 -> !p32
        %tail = pto.ld_dev %tail_word[%c0] : !p32 -> i32
        %wide = arith.extui %tail : i32 to i64
        %offset = arith.shli %wide, %l6 : i64
        %address = arith.addi %ring, %offset : i64
        %entry = pto.castptr %address : i64 -> !p32
        %entry64 = pto.castptr %address : i64 -> !p64""",
        *stores,
        f"""%length = arith.trunci %n : i64 to i32
        pto.store_scalar %length, %entry[%c{length}] : !p32, i32
        %from = pto.ptrtoint %src : !p -> i64
        %to = pto.ptrtoint %dst : !p -> i64
        pto.store_scalar %from, %entry64[%c4] : !p64, i64
        pto.store_scalar %to, %entry64[%c5] : !p64, i64
        %next = arith.addi %tail, %i1 : i32
        pto.store_scalar %next, %tail_word[%c0] : !p32, i32""",
        'pto.dcci %record "ENTIRE_DATA_CACHE" : !p64' if flush else "",
        'pto.dsb "DDR"',
        _DOORBELLS[doorbell or {"a3": "mte3", "a5": "st_dev"}[target]],
        *after,
    )
