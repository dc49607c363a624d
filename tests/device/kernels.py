"""Small kernels for tests of several launches on one chip."""

from functools import cache

import numpy as np

import npusim
from tests.pto.sync.kernels import Sketch, sections

DOUBLE = "load a x %block\nadd b a a\nstore b y %block"
"""Each block doubles its part of x into y."""
SPIN = """scf.while : () -> () {
%seen = pto.ld_dev %words[%c0] : !pto.ptr<i32> -> i32
%unset = arith.cmpi eq, %seen, %i0 : i32
scf.condition(%unset)
} do {
scf.yield
}
"""
RAISE = "barrier ALL\npto.st_dev %i1, %words[%c0] : !pto.ptr<i32>, i32\n"
BUSY = "repeat 40 {\nfill a\n}"
SCALAR_WORK = "repeat 300 {\n%t = arith.addi %i, %i : index\n}\nbarrier ALL"
KINDS = {
    "vector": BUSY,
    "cluster": sections(SCALAR_WORK, BUSY),
}


@cache
def kernel(body, name="kernel"):
    return npusim.loads(Sketch(body).text, name=f"{name}.pto")


@cache
def on_cores(kind):
    """A kernel that keeps one kind of core busy for a while, and touches no GM."""
    if kind != "cube":
        return kernel(KINDS[kind], kind)
    text = """func.func @cube(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %w: !pto.ptr<i32>) attributes {pto.kernel_kind = #pto.kernel_kind<cube>} {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c300 = arith.constant 300 : index
"""
    loop = SCALAR_WORK.replace("repeat 300", "scf.for %i = %c0 to %c300 step %c1")
    loop = loop.replace("barrier ALL", "pto.barrier <PIPE_ALL>")
    return npusim.loads(f"{text}{loop}\nreturn\n}}", name="cube.pto")


def parts(count, fill=0):
    return np.full((count, 8, 32), fill, np.float32)


def words():
    return np.zeros(16, np.int32)
