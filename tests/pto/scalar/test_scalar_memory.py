import numpy as np
import pytest

import npusim
from tests.pto.scalar.kernels import P, put, run, source
from tests.support import both_modes, load_text


@both_modes
def test_pointers_move_by_elements_and_addresses_by_bytes(mode):
    body = f"""%p = pto.addptr %m, %c1 : {P} -> {P}
    %address = pto.ptrtoint %p : {P} -> i64
    %moved = arith.addi %address, %c8 : i64
    %q = pto.inttoptr %moved : i64 -> !pto.ptr<i16>
    %half = pto.load_scalar %q[%c1] : !pto.ptr<i16> -> i16
    %ub = pto.castptr %c8 : i64 -> !pto.ptr<i16, ub>
    pto.store_scalar %half, %ub[%c0] : !pto.ptr<i16, ub>, i16
    %back = pto.load_scalar %ub[%c0] : !pto.ptr<i16, ub> -> i16
    %wide = arith.extsi %back : i16 to i64
    {put("%wide", 0)}"""
    assert run(body, [0, 0, 0xFFFE_0001], **mode)[0] == -2


def test_structs_and_arrays_change_in_place():
    struct, array = "!pto.struct<i32, !pto.struct<f32, i64>>", "!pto.local_array<2x3xi64>"
    helper = f"""func.func private @fill(%s: {struct}, %v: i64) {{
      pto.struct_set %s[1, 1], %v : {struct}, i64 return }}"""
    body = f"""%s = pto.declare_struct -> {struct}
    %before = pto.struct_get %s[1, 1] : {struct} -> i64
    call @fill(%s, %c7) : ({struct}, i64) -> ()
    %after = pto.struct_get %s[1, 1] : {struct} -> i64
    %a = pto.declare_local_array -> {array}
    pto.local_array_set %a[%c1, %c2], %c9 : {array}, i64
    pto.local_array_set %a[%c0, %c2], %c4 : {array}, i64
    %e = pto.local_array_get %a[%c1, %c2] : {array} -> i64
    %b = pto.sbitset1 %c5, %c1 : i64, i64 -> i64
    %d = pto.sbitset0 %b, %c0 : i64, i64 -> i64
    {put("%before", 0)} {put("%after", 1)} {put("%e", 2)} {put("%d", 3)}"""
    assert run(body, helpers=helper) == [0, 7, 9, 6]


def test_memref_views_follow_numpy_slicing():
    whole, row = "memref<4x6xi64>", "memref<2xi64, strided<[2], offset: ?>>"
    body = f"""%flat = builtin.unrealized_conversion_cast %m : {P} to memref<?xi64>
    %all = memref.reinterpret_cast %flat to offset: [3], sizes: [4, %c6], strides: [%c6, 1]
      : memref<?xi64> to {whole}
    %row = memref.subview %all[%c2, 1] [1, 2] [1, 2] : {whole} to {row}
    %x = memref.load %row[%c1] : {row}
    %n = memref.dim %all, %c1 : {whole}
    %local = memref.alloc() : memref<2x2xi64, #pto.address_space<vec>>
    memref.store %x, %local[%c1, %c0] : memref<2x2xi64, #pto.address_space<vec>>
    %y = memref.load %local[%c1, %c0] : memref<2x2xi64, #pto.address_space<vec>>
    %view = pto.make_tensor_view %m, shape = [%c2, %c3], strides = [%c5, %c1]
      : !pto.tensor_view<?x?xi64>
    %stride = pto.get_tensor_view_stride %view, %c0 : !pto.tensor_view<?x?xi64> -> index
    {put("%y", 0)} {put("%n", 1)} {put("%stride", 2)}"""
    expected = np.arange(27)[3:].reshape(4, 6)[2, 1::2][1]
    assert run(body, range(27))[:3] == [expected, 6, 5]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (put("%c0", 4), "out-of-bounds"),
        (
            "%a = pto.declare_local_array -> !pto.local_array<2xi64>"
            " %e = pto.local_array_get %a[%c2] : !pto.local_array<2xi64> -> i64",
            "out-of-bounds",
        ),
        (
            "%p = pto.castptr %c2 : i64 -> !pto.ptr<f32, ub>"
            " %x = pto.load_scalar %p[%c0] : !pto.ptr<f32, ub> -> f32",
            "misaligned",
        ),
    ],
)
def test_bad_addresses_are_faults(body, kind):
    with pytest.raises(npusim.KernelError) as caught:
        run(body)
    assert [(f.kind, f.locations[0].line) for f in caught.value.findings] == [(kind, 3)]


def test_a_view_parameter_takes_its_open_sizes_from_the_array():
    kernel = load_text("""func.func @k(%x: !pto.tensor_view<?x4xi64>, %y: memref<i64>) {
      %c0 = arith.constant 0 : index
      %rows = pto.get_tensor_view_dim %x, %c0 : !pto.tensor_view<?x4xi64> -> index
      memref.store %rows, %y[] : memref<i64>
      return }""")
    rows = np.zeros(1, np.int64)
    kernel.run(np.zeros(12, np.int64), rows)
    assert rows[0] == 3


def test_default_arguments_cover_views_and_pointer_accesses():
    kernel = load_text("""func.func @k(%x: !pto.ptr<f16>, %y: !pto.ptr<i32>, %n: index, %idx: index) {
      %c1 = arith.constant 1 : index  %c8 = arith.constant 8 : index
      %rows = arith.addi %n, %c8 : index
      %v = pto.make_tensor_view %x, shape = [%rows, %c8], strides = [%c8, %c1]
        : !pto.tensor_view<?x?xf16>
      %e = pto.load_scalar %y[%rows] : !pto.ptr<i32> -> i32
      return }""")
    x, y, *scalars = arguments = kernel.program.default_arguments(kernel.machine, npusim.Options())
    assert (x.shape, x.dtype, y.shape, y.dtype) == ((9, 8), np.float16, (10,), np.int32)
    assert scalars == [1, 0]
    assert kernel.run(*arguments).status == "ok"


@pytest.mark.parametrize("blocks", [3, 8, 1000])
def test_default_arguments_suffice_when_the_last_block_has_no_work(blocks):
    body = f"""%id = pto.get_block_idx
        %first = arith.index_cast %id : i64 to index
        scf.for %i = %first to %c5 step %c9 {{ pto.store_scalar %id, %m[%i] : {P}, i64 }}"""
    kernel = load_text(source(body))
    (memory,) = kernel.program.default_arguments(kernel.machine, npusim.Options(blocks=blocks))
    kernel.run(memory, blocks=blocks)
    assert memory.tolist() == list(range(min(blocks, 5)))
