"""`why` on Linx programs, checked by experiment."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import npusim
from tests.linx.programs import EXAMPLES, RETURN, build
from tests.linx.tracing.shadow import LinxShadow
from tests.linx.tracing.stages import STAGES, N, program

stages = st.tuples(st.sampled_from(list(STAGES)), st.integers(0, 5), st.integers(0, 5))


def named(trail, name, shape):
    masks = (each.mask for each in trail.inputs if each.name == name)
    return next(masks, np.zeros(shape, bool))


def check_by_experiment(chosen, seed, **options):
    rng, kernel = np.random.default_rng(seed), build(program(chosen))
    inputs = rng.uniform(0.1, 0.2, (2, N, N)).astype(np.float32)
    offsets = 4 * rng.integers(0, N * N, (N, N), np.uint32)
    index = (len(chosen) - 1, *rng.integers(0, N, 2).tolist())

    def arguments(spoilt):
        x, y = np.where(spoilt, np.nan, inputs)
        return x.copy(), y.copy(), np.zeros((len(chosen), N, N), np.float32), offsets

    def element(spoilt):
        kernel.run(*(given := arguments(spoilt)), entry="f")
        return given[2][index]

    trail = npusim.why(kernel, *arguments(False), entry="f", place=2, index=index, **options)
    used = np.stack([named(trail, f"arg{n}", (N, N)) for n in (0, 1)])
    assert trail.value == element(False) == element(~used)
    assert trail[-1].kind == "input"
    for place in rng.permutation(np.flatnonzero(used))[:4]:
        assert np.isnan(element(np.arange(used.size).reshape(used.shape) == place))


@settings(max_examples=20, phases=[Phase.generate])
@given(st.lists(stages, min_size=2, max_size=4), st.integers(0, 999))
def test_exactly_the_named_inputs_can_change_an_element(chosen, seed):
    check_by_experiment(
        [
            (name, left + n + 1, right) if n else (name, left, right)
            for n, (name, left, right) in enumerate(chosen)
        ],
        seed,
    )


@pytest.mark.parametrize("name", STAGES)
def test_each_kind_of_stage(name):
    check_by_experiment([(name, 0, 1)], 1, timing=True)
    x, y = np.random.default_rng(0).random((2, N, N), np.float32)
    shadow, offsets = LinxShadow(1), np.arange(N * N, dtype=np.uint32) // 2 * 4
    build(program([(name, 0, 1)])).run(
        x, y, np.zeros_like(x), offsets, entry="f", observers=[shadow]
    )
    assert not shadow.faults


@pytest.mark.parametrize("timing", [False, True])
def test_a_product_is_followed_through_shared_tiles_to_the_pe_that_loaded_them(timing):
    a, b = np.ones((2, 128, 192), np.float16)
    b[5, 70] = 9
    memory = {"a": a.copy(), "b": b.copy(), "c": np.zeros((128, 128), np.float32)}
    trail = npusim.why(
        EXAMPLES / "matmul_4pe.elf",
        place="c",
        index=(40, 5),
        memory=memory,
        timing=timing,
        follow="b[5,70]",
    )
    assert sorted(each.text for each in trail.inputs) == ["a[40,0:192]", "b[5,0:192]"]
    assert (trail[0].core, trail[-2].name, trail[-2].variable) == ("pe1", "TLOAD", "S1")
    assert trail[-2].core == "pe3"
    assert (trail[-1].name, trail[-1].value, trail[-1].origin) == (
        "b[5,70]",
        9,
        "the caller's array",
    )


def ending(text, *args, **options):
    """The last step of the trail of the word that some instructions leave in t#1."""
    kernel = build(
        f"""f: C.BSTART.STD | {text} | swi t#1, [a0, 0] | {RETURN}
        .data | table: .word 5, 6 | name: .byte 120, 0 | .bss | buffer: .zero 16"""
    )
    return npusim.why(kernel, np.zeros(1, np.int32), *args, entry="f", place=0, index=0, **options)[
        -1
    ]


def test_a_trail_ends_where_a_value_entered_the_program():
    last = ending("hl.liu table, ->t | lwi [t#1, 4], ->t")
    assert (last.name, last.value, last.origin) == ("table[1]", 6, "the program's file")
    last = ending("hl.liu table, ->t | lwi [t#1, 4], ->t", memory={"table": np.int32([1, 2])})
    assert (last.name, last.value, last.origin) == ("table[1]", 2, "the caller's array")
    last = ending("addi a1, 1, ->t", 41)
    assert (last.value, last.origin) == (41, "the caller's arg1")
    last = ending("ldi [sp, 8], ->t", *range(1, 10))
    assert (last.value, last.origin) == (9, "the caller's arg9")
    assert ending("hl.liu buffer, ->t | lwi [t#1, 4], ->t").kind == "unwritten"
    assert ending("addi s3, 1, ->t").kind == "unwritten"
    assert ending("c.movi 3, ->t").kind == "constant"
    assert ending("ssrget 2050, ->t").origin == "system register 0x802"


def test_a_trail_ends_at_the_file_that_was_read(tmp_path):
    (tmp_path / "x").write_bytes(np.int32([7, 8, 9]).tobytes())
    read = "addi s1, 0, ->a0 | hl.liu buffer, ->a1 | c.movi 4, ->a2 | addi zero, 63, ->x1 | acrc 1"
    text = f"""addi a0, 0, ->s0 | hl.liu name, ->a1 | c.movi 0, ->a2 | addi zero, 56, ->x1 | acrc 1
        addi a0, 0, ->s1 | {read} | {read} | addi s0, 0, ->a0 | lwi [a1, 0], ->t"""
    last = ending(text, files=tmp_path)
    assert (last.value, last.origin) == (8, "the file 'x' from byte 4")


def test_a_value_is_followed_through_a_queue_and_a_system_register():
    text = """c.movi 2, ->t | hl.qmt.i sp, t#1, ->a3 | hl.qpush sp, a2, ->a3 | hl.qpush.h sp, a1, ->a3
        hl.qpop sp, ->a4, a3 | ssrset a4, 0 | ssrget 0, ->t"""
    assert ending(text, 11, 22).origin == "the caller's arg1"
