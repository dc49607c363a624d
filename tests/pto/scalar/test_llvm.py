"""Local buffers and short vectors, as PTODSL writes them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from npusim import KernelError, LimitError
from tests.pto.scalar.kernels import P, put, run, source
from tests.support import both_modes, load_text

LOCAL = """%four = arith.constant 4 : i32
%buffer = llvm.alloca %four x i64 {pto.persistent} : (i32) -> !llvm.ptr"""
GM = f"""%address = pto.castptr %m : {P} -> i64
%gm = llvm.inttoptr %address : i64 to !llvm.ptr<1>"""


def at(name, base, index, element="i64", type="!llvm.ptr"):
    return f"{name} = llvm.getelementptr {base}[{index}] : ({type}, i64) -> {type}, {element}"


@both_modes
def test_a_vector_goes_through_a_local_buffer(mode):
    body = f"""{LOCAL} {GM}
    {at("%pair", "%gm", "%c8", "i8", "!llvm.ptr<1>")}
    %v = llvm.load %pair : !llvm.ptr<1> -> vector<2xi64>
    {at("%upper", "%buffer", 2)}
    llvm.store %v, %upper : vector<2xi64>, !llvm.ptr
    {at("%last", "%buffer", "%c3")}
    %x = llvm.load %last : !llvm.ptr -> i64
    llvm.store %x, %gm : i64, !llvm.ptr<1>
    %unset = llvm.load %buffer : !llvm.ptr -> i64
    {put("%unset", 3)}"""
    assert run(body, (1, 20, 30, 4), **mode) == [30, 20, 30, 0]


@both_modes
def test_each_thread_keeps_its_own_buffer_between_sections(mode):
    thread = f"""%tid = pto.get_tid_x : i32
    %i = arith.index_cast %tid : i32 to index
    %slot = arith.remsi %i, %c4 : index
    {at("%mine", "%buffer", "%slot")}
    {at("%cell", "%gm", "%i", "i64", "!llvm.ptr<1>")}"""
    body = f"""{LOCAL} {GM}
    pto.section.simt <<<40, 1, 1>>> {{ {thread}
      %x = llvm.load %cell : !llvm.ptr<1> -> i64
      llvm.store %x, %mine : i64, !llvm.ptr }}
    pto.section.simt <<<40, 1, 1>>> {{ {thread}
      %x = llvm.load %mine : !llvm.ptr -> i64
      %y = arith.muli %x, %x : i64
      llvm.store %y, %cell : i64, !llvm.ptr<1> }}"""
    memory = np.arange(40)
    load_text(source(body)).run(memory, **mode)
    assert_array_equal(memory, np.arange(40) ** 2)


@pytest.mark.parametrize("index", [-1, 4])
def test_a_local_buffer_has_bounds(index):
    body = f"{LOCAL} {at('%p', '%buffer', index)} %x = llvm.load %p : !llvm.ptr -> i64"
    with pytest.raises(KernelError, match="%buffer has 32 bytes"):
        run(body)


def test_a_local_buffer_has_a_limit():
    with pytest.raises(LimitError, match="larger than the limit"):
        run(LOCAL.replace("constant 4", "constant 4000000"))


@pytest.mark.parametrize("name", ["undef", "poison"])
def test_a_value_that_llvm_leaves_undefined_is_zero(name):
    assert run(f"%v = llvm.mlir.{name} : i64 {put('%v', 0)}", (7, 7)) == [0, 7]
