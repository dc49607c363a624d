"""Which path `why` takes, where it ends, and what it refuses."""

import numpy as np
import pytest

import npusim
from npusim.analysis.provenance import footprints, history
from npusim.core.trail import span_text
from tests.pto.vector.kernels import text_of
from tests.support import EXAMPLES, Builder, line_of, load_text

SHAPE = (8, 32)


def noise(seed=0, shape=SHAPE, dtype=np.float32):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype(dtype)


def ask(k, index, **options):
    """Ask about the builder's last argument."""
    *_, place = k.arrays
    return npusim.why(load_text(k.text), *k.arrays.values(), place=place, index=index, **options)


def normalise(x):
    """`y + x / sum(x * x)` for each row, with the square in f16."""
    k = Builder()
    k.load("x", x.astype(np.float16))
    k.load("y", noise(1))
    k.tile("square", SHAPE, np.float16)
    k.tile("sum", (8, 1), np.float32, extra="blayout=col_major")
    for name in ("wide", "squares", "scratch", "scaled", "z"):
        k.tile(name, SHAPE, np.float32)
    k.op("tcvt", ["x"], ["wide"])
    k.op("tmul", ["x", "x"], ["square"])
    k.op("tcvt", ["square"], ["squares"])
    k.op("trowsum", ["squares", "scratch"], ["sum"])
    k.op("trowexpanddiv", ["wide", "sum"], ["scaled"])
    k.op("tadd", ["y", "scaled"], ["z"])
    k.store("z", SHAPE, np.float32)
    return k


def with_element(value):
    x = noise()
    x[5, 20] = value
    return x


@pytest.mark.parametrize("value", [300, 40, np.nan], ids=["overflow", "outlier", "NaN"])
def test_the_path_leads_to_what_is_odd_even_if_a_later_op_hides_it(value):
    k = normalise(with_element(value))
    trail = ask(k, (5, 3))
    assert [step.name.removeprefix("pto.") for step in trail] == [
        *("tstore", "tadd", "trowexpanddiv", "trowsum", "tcvt", "tmul", "tload"),
        "x_in_gm[5,20]",
    ]
    np.testing.assert_equal(trail[-1].value, value)
    assert (trail[5].location.line, trail[5].index) == (line_of(k.text, "pto.tmul"), (5, 20))
    (row,) = trail[3].operands
    assert (row.elements, row.index, row.count) == ("%squares[5,0:32]", (5, 20), 32)
    assert [each.text for each in trail.inputs] == ["x_in_gm[5,0:32]", "y_in_gm[5,3]"]


def test_plain_data_follows_the_larger_term_and_names_the_other():
    trail = ask(normalise(noise()), (5, 3))
    assert trail[-1].name == "y_in_gm[5,3]"
    assert [(each.name, each.is_followed) for each in trail[1].operands] == [
        ("%y", True),
        ("%scaled", False),
    ]


@pytest.mark.parametrize(
    ("follow", "end"),
    [
        ("x_in_gm", (5, 3)),
        ("%wide", (5, 3)),
        ("%squares[5,7]", (5, 7)),
        ("%scaled", (5, 20)),
        ("x_in_gm[5, 9]", (5, 9)),
        ("y_in_gm", (5, 3)),
    ],
)
def test_the_user_chooses_the_branch(follow, end):
    last = ask(normalise(with_element(300)), (5, 3), follow=follow)[-1]
    assert (last.variable[0], last.index) == ("y" if follow[0] == "y" else "x", end)


def test_an_input_is_reached_even_if_only_a_longer_way_leads_there():
    args = EXAMPLES / "pto/softmax.pto", noise(shape=(128, 512)), np.zeros((128, 512), np.float32)
    trails = [npusim.why(*args, place="y", index=(3, 4), follow=f"x[3,{n}]") for n in (4, 9)]
    assert [(len(trail), trail[-1].name) for trail in trails] == [(6, "x[3,4]"), (7, "x[3,9]")]


def test_the_arrays_are_left_as_they_were_even_if_they_are_views():
    k = normalise(noise())
    k.arrays["y_in_gm"] = y = noise(2, (8, 64))[:, ::2]
    k.arrays["z_out_gm"] = z = np.full(SHAPE, -0.0, np.float32)
    assert ask(k, (5, 3))[-1].value == y[5, 3]
    assert np.signbit(z).all()


def test_a_long_sum_is_followed_to_its_largest_term():
    x = noise(shape=(40, 64)) - 1
    x[7, 9] = 0.75
    body = """%all = pto.pset_b32 "PAT_ALL" : !b32
        %first = pto.vlds %x[%c0] : !f32
        %sum = scf.for %i = %c64 to %c2560 step %c64 iter_args(%total = %first) -> (!f32) {
        %term = pto.vlds %x[%i] : !f32
        %next = pto.vadd %total, %term, %all : !f32
        scf.yield %next : !f32
        }
        pto.vsts %sum, %y[%c0], %all"""
    arrays = {"x": x, "y": np.zeros(64, np.float32)}
    trail = npusim.why(load_text(text_of(body, arrays)), *arrays.values(), place="y_gm", index=9)
    adds = [step for step in trail if step.name == "pto.vadd"]
    assert [step.iterations[0].number for step in adds] == list(range(38, 5, -1))
    np.testing.assert_allclose([s.value for s in adds], x[:, 9].cumsum()[:6:-1], atol=1e-5)
    assert (trail[-1].name, trail.inputs[0].text) == ("x_gm[7,9]", "x_gm[0:40,9]")


def test_a_product_is_followed_to_its_largest_term_in_any_block():
    a, b = noise(0, (256, 512), np.float16) - 1, noise(1, (512, 256), np.float16) - 1
    args = a, b, np.zeros((256, 256), np.float32)
    trail = npusim.why(EXAMPLES / "pto/gemm.pto", *args, place=2, index=(200, 130), blocks=4)
    k = np.abs(a[200].astype(float) * b[:, 130]).argmax()
    assert trail[-1].name in (f"a[200,{k}]", f"b[{k},130]")
    assert trail[0].block == 3
    assert trail.result.status == "ok"


def test_a_value_from_another_block_is_followed_there():
    text = """func.func @relay(%x: !pto.ptr<f32>) attributes {pto.entry} {
      %c1 = arith.constant 1 : index
      %b = pto.get_block_idx
      %i = arith.index_cast %b : i64 to index
      %j = arith.addi %i, %c1 : index
      %v = pto.load_scalar %x[%i] : !pto.ptr<f32> -> f32
      pto.store_scalar %v, %x[%j] : !pto.ptr<f32>, f32
      return
    }"""
    trail = npusim.why(load_text(text), np.ones(4, np.float32), place="x", index=3, blocks=3)
    assert [step.block for step in trail] == [2, 2, 1, 1, 0, 0, 0]
    assert trail[-1].name == "x[0]"


def test_a_value_is_followed_through_sdma_to_another_rank():
    x, y = noise(shape=(2, 4096)).view(np.int8)[:, :4096].copy(), np.zeros((2, 4096), np.int8)
    args = (
        npusim.PerRank(y),
        npusim.Window(x).on(1),
        npusim.SdmaWorkspace().session_template(),
        4096,
    )
    trail = npusim.why(EXAMPLES / "pto/sdma_peer_get.pto", *args, place=0, index=(0, 77))
    assert (trail[-1].index, trail[-1].value) == ((1, 77), x[1, 77])
    assert trail[0].core == "rank 0 SDMA channel 0"


def test_an_on_chip_buffer_that_the_caller_fills_is_an_input():
    k = Builder()
    k.tile("t", SHAPE, np.float32, address=1024)
    k.store("t", SHAPE, np.float32)
    end = ask(k, (5, 3), memory={"ub+1024": noise()})[-1]
    assert (end.name, end.kind, end.value) == ("ub+1024[5,3]", "input", noise()[5, 3])


def test_a_race_shows_the_value_that_was_really_read():
    x, kernel = noise(shape=(32, 64)), npusim.load(EXAMPLES / "bugs/race.pto")
    y = np.zeros_like(x)
    trails = [
        npusim.why(kernel, x, y, place=1, index=(9, 3), timing=timing) for timing in (False, True)
    ]
    kernel.run(x, y, timing=True)
    assert trails[0][-1].index == (9, 3)
    assert trails[1].value == y[9, 3] == x[trails[1][-1].index] != x[9, 3]


def test_a_path_ends_at_bytes_that_nothing_wrote():
    args = noise(shape=(5, 32)), np.zeros((1, 32), np.float32)
    trail = npusim.why(EXAMPLES / "bugs/padding.pto", *args, place=1, index=(0, 3))
    assert (trail[-1].name, trail[-1].kind, trail[-1].variable) == (
        "never written",
        "unwritten",
        "%padded",
    )
    assert trail.inputs[-1].text == "12 unwritten bytes of UB"


def test_a_path_ends_at_a_constant_and_an_untouched_element_has_none():
    k = Builder()
    k.scalar("seven", 7.0, "f32")
    k.tile("t", SHAPE, np.float32)
    k.op("texpands", ["seven"], ["t"])
    k.store("t", SHAPE, np.float32)
    k.arrays["t_out_gm"] = np.full((9, 32), 2, np.float32)
    end = ask(k, (7, 0))[-1]
    assert (end.kind, end.value, end.location.line) == ("constant", 7, line_of(k.text, "7.0"))
    ((name, value),) = [(step.name, step.value) for step in ask(k, (8, 0))]
    assert (name, value) == ("never written", 2)


def test_a_tile_is_asked_about_after_a_line():
    k = normalise(with_element(300))
    at = line_of(k.text, "pto.tmul")
    trail = npusim.why(load_text(k.text), *k.arrays.values(), place="%square", index=(5, 20), at=at)
    assert [step.value for step in trail] == [np.inf, 300, 300]


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"place": "z_out"}, "did you mean 'z_out_gm'"),
        ({"place": "%z"}, r"needs a line, as in '%z\[0,0\]@LINE'"),
        ({"index": (8, 40)}, r"is 8x32, and has no element \[8,40\].*nearest is z_out_gm\[7,31\]"),
        ({"index": (1, 2, 3)}, r"nearest is z_out_gm\[1,2\]"),
        ({"index": None}, "needs an index"),
        ({"index": (1.5, 2)}, "a whole number for each axis"),
        ({"follow": "y_in_gm[0,0]"}, r"does not depend on y_in_gm\[0,0\].*y_in_gm\[5,3\]"),
        ({"follow": "%scled"}, "did you mean '%scaled'"),
        ({"values": False}, "no values to follow"),
        ({"event": 10**6}, "the run ends before"),
    ],
)
def test_a_wrong_question_gets_the_nearest_right_one(question, words):
    k = normalise(noise())
    question = {"place": "z_out_gm", "index": (5, 3)} | question
    with pytest.raises(npusim.InputError, match=words):
        npusim.why(load_text(k.text), *k.arrays.values(), **question)


@pytest.mark.parametrize(
    ("module", "limit"), [(footprints, "MAX_INSTRUCTIONS"), (history, "MAX_BYTES")]
)
def test_the_limits_are_refusals(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 10)
    k = normalise(noise())
    with pytest.raises(npusim.LimitError):
        ask(k, (5, 3))


def test_a_run_that_hangs_is_raised_unless_it_is_not_checked():
    args = EXAMPLES / "bugs/hang.pto", noise(shape=(32, 64)), np.zeros((32, 64), np.float32)
    with pytest.raises(npusim.DeadlockError):
        npusim.why(*args, place=1, index=(0, 0), timing=True)
    trail = npusim.why(*args, place=1, index=(0, 0), timing=True, check=False)
    assert (trail.result.status, trail.value) == ("deadlock", args[1][0, 0])


@pytest.mark.parametrize("seed", range(20))
def test_slices_cover_exactly_their_elements(seed):
    rng, wanted = np.random.default_rng(seed), np.zeros((3, 6, 9), bool)
    for _ in range(1 + seed % 2):
        starts = rng.integers(wanted.shape)
        wanted[tuple(slice(n, n + rng.integers(1, 7), 1 + seed % 3) for n in starts)] = True
    text, got = span_text("got", wanted.shape, np.flatnonzero(wanted)), np.zeros_like(wanted)
    shown, cut, count = text.partition(" ... ")
    for part in shown.split():
        exec(f"{part} = True", {"got": got})
    assert count == f"({wanted.sum()} elements)" if cut else (got == wanted).all()
    assert not (got & ~wanted).any()
