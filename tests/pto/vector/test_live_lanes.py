"""A load races only in the lanes that are used, and a fence orders what depends on it."""

import pytest

from tests.pto.vector.kernels import random, run

HEAD = """%all = pto.pset_b32 "PAT_ALL" : !b32
%m, %rest = pto.plt_b32 %c{lanes}_i32 : !b32, i32
%far = pto.vlds %x[%c128] : !f32
pto.vsts %far, %x[%c8], %all
%v = pto.vlds %x[%c0] : !f32
"""
"""Lanes 8 and up of `%v` were stored with no fence."""
LOOP = "%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = {}) -> (!f32) {{\n{}\nscf.yield %u : !f32\n}}"
USES = {
    "a comparison": '%p = pto.vcmp %v, %far, %all, "lt" : !b32\n%q = pto.pnot %p, %all : !b32\n'
    "%n = pto.vneg %far, %all : !f32\n%r = pto.vsel %far, %n, %q : !f32",
    "a carried value": LOOP.format("%v", "%u = pto.vadd %t, %far, %all : !f32"),
    "a use inside a loop": LOOP.format("%far", "%u = pto.vadd %t, %v, %all : !f32"),
    "a branch": "%yes = arith.cmpi ne, %c0, %c8 : index\n%r = scf.if %yes -> (!f32) {\n"
    "scf.yield %v : !f32\n} else {\nscf.yield %far : !f32\n}",
}


def kinds(body):
    result = run(body, options={"sanitize": True}, x=random(256), y=random(256))
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize(("lanes", "expected"), [(8, []), (9, ["race"])])
def test_the_last_mask_decides_which_lanes_race(use, lanes, expected):
    assert kinds(f"{HEAD.format(lanes=lanes)}{use}\npto.vsts %r, %y[%c0], %m") == expected


@pytest.mark.parametrize(("position", "expected"), [("LOWEST", []), ("HIGHEST", ["race"])])
def test_a_broadcast_uses_one_lane(position, expected):
    use = f'%r = pto.vdup %v, %all {{position = "{position}"}} : !f32\npto.vsts %r, %y[%c0], %all'
    assert kinds(HEAD.format(lanes=64) + use) == expected


def test_a_mask_of_one_iteration_does_not_narrow_what_the_next_needs():
    body = """%n = arith.index_cast %i : index to i32
    %count = arith.muli %n, %c8_i32 : i32
    %growing, %left = pto.plt_b32 %count : !b32, i32
    pto.vsts %t, %y[%c0], %growing
    pto.mem_bar "VST_VST"
    %u = pto.vlds %x[%c0] : !f32"""
    assert kinds(HEAD.format(lanes=8).rpartition("%v =")[0] + LOOP.format("%far", body)) == ["race"]


@pytest.mark.parametrize(("first", "expected"), [("fence", []), ("load", ["race"])])
def test_a_store_of_what_was_loaded_after_a_fence_follows_that_fence(first, expected):
    steps = {"fence": 'pto.mem_bar "VST_VLD"', "load": "%w = pto.vlds %x[%c64] : !f32"}
    body = f"""%all = pto.pset_b32 "PAT_ALL" : !b32
    %v = pto.vlds %x[%c0] : !f32
    pto.vsts %v, %y[%c0], %all
    {steps.pop(first)}
    {steps.popitem()[1]}
    %r = pto.vadd %v, %w, %all : !f32
    pto.vsts %r, %y[%c0], %all"""
    assert kinds(body) == expected
