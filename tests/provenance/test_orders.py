"""Sorts, merges and histograms, whose results depend on how their sources compare."""

import numpy as np
import pytest

import npusim
from tests.pto.tile.test_sorts import FIRST, SECOND, descending, merging
from tests.pto.vector.kernels import text_of
from tests.support import load_text


def ask(body, arrays, index, *, scope=True):
    kernel = load_text(text_of(body, arrays, scope=scope))
    return npusim.why(kernel, *arrays.values(), place="out_gm", index=index)


@pytest.mark.parametrize("name", ["dhistv2", "chistv2"])
def test_a_bin_depends_on_every_active_sample(name):
    body = f"""%samples = pto.vlds %x[%c0] : !ui8
        %bins = pto.vlds %out[%c0] : !ui16
        %m = pto.pset_b8 "PAT_VL200" : !b8
        %r = pto.{name} %bins, %samples, %m, %c0_i32 : !ui16
        %all = pto.pset_b16 "PAT_ALL" : !b16
        pto.vsts %r, %out[%c0], %all"""
    trail = ask(body, {"x": np.arange(256, dtype=np.uint8), "out": np.ones(128, np.uint16)}, 77)
    assert [each.text for each in trail.inputs] == ["x_gm[0:200]", "out_gm[77]"]


def test_a_sorted_score_and_its_index_are_followed_to_their_own():
    scores = np.random.default_rng(0).permutation(32).astype(np.float32) + 1
    arrays = {"x": scores, "ids": np.arange(100, 132, dtype=np.uint32), "out": np.zeros(64, "f4")}
    tenth = np.argsort(-scores)[10]
    for index, name in ((20, "x_gm"), (21, "ids_gm")):
        trail = ask("pto.vbitsort %out, %x, %ids, %c1", arrays, index, scope=False)
        assert (trail[-1].name, trail.inputs[0].text) == (f"{name}[{tenth}]", "x_gm[0:32]")


def test_a_merged_score_is_followed_to_itself():
    kernel = merging("false")
    kernel.store("dst", (1, 16), np.float32)
    *_, place = kernel.arrays
    loaded = load_text(kernel.text)
    for rank, (_, score) in enumerate(descending(FIRST + SECOND)):
        trail = npusim.why(loaded, *kernel.arrays.values(), place=place, index=2 * rank)
        assert {step.value for step in trail} == {score}
