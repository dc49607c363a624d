"""Threads that wait for other cores."""

import numpy as np
import pytest

from tests.pto.simt.kernels import P
from tests.support import both_modes, line_of, load_text

THREADS = 64
checked_modes = pytest.mark.parametrize(
    "mode",
    [
        {},
        {"timing": True},
        {"sanitize": True},
        {"timing": True, "sanitize": True},
        {"timing": True, "schedule": 3},
    ],
    ids=str,
)


def kernel(body, after=""):
    """Each thread has `%own` and `%next`, its places in the rows of its block and of the next."""
    numbers = "\n".join(f"%c{n} = arith.constant {n} : i32" for n in (0, 1, THREADS))
    return f"""module attributes {{pto.target_arch = "a5"}} {{
func.func @kernel(%flags: {P}, %data: {P}, %out: {P}, %blocks: i32) attributes {{pto.kernel}} {{
{numbers}
%zero = arith.constant 0 : index
pto.section.simt<<<{THREADS}, 1, 1>>> {{
  %tid = pto.get_tid_x : i32
  %leader = arith.cmpi eq, %tid, %c0 : i32
  %block = pto.get_block_idx_x : i32
  %above = arith.addi %block, %c1 : i32
  %neighbour = arith.remui %above, %blocks : i32
  %row = arith.muli %block, %c{THREADS} : i32
  %next_row = arith.muli %neighbour, %c{THREADS} : i32
  %id = arith.addi %row, %tid : i32
  %next_id = arith.addi %next_row, %tid : i32
  %own = arith.index_cast %id : i32 to index
  %next = arith.index_cast %next_id : i32 to index
  {body}
}}
{after}
return
}}
}}"""


def run(text, blocks, **options):
    flags = np.zeros(64, np.int32)
    data, out = np.zeros((2, blocks * THREADS), np.int32)
    result = load_text(text).run(flags, data.copy(), out, blocks, blocks=blocks, **options)
    return flags, out, result


def until(goal, read=f"pto.ldg %flags[%zero] : {P} -> i32"):
    """The loop counts its tries, which must not keep it from waiting."""
    return f"""%tries = scf.while (%n = %c0) : (i32) -> i32 {{ // spin
      %seen = {read}
      %early = arith.cmpi slt, %seen, {goal} : i32
      scf.condition(%early) %n : i32
    }} do {{
    ^bb0(%m: i32):
      %more = arith.addi %m, %c1 : i32
      scf.yield %more : i32
    }}"""


def barrier(wait):
    return f"""pto.threadfence
    pto.syncthreads
    scf.if %leader {{
      %ticket = pto.atomic_add %flags, %c1 : {P}, i32 -> i32
      {wait}
    }}
    pto.syncthreads"""


PUT = f"pto.stg %id, %data[%own] : {P}, i32"
GET = f"%got = pto.ldg %data[%next] : {P} -> i32\npto.stg %got, %out[%own] : {P}, i32"


@checked_modes
@pytest.mark.parametrize(
    "wait",
    [until("%blocks"), until("%blocks", f"pto.atomic_add %flags, %c0 : {P}, i32 -> i32")],
    ids=["load", "atomic"],
)
def test_blocks_exchange_rows_across_a_barrier_in_gm(wait, mode):
    flags, out, result = run(kernel(f"{PUT}\n{barrier(wait)}\n{GET}"), 3, **mode)
    assert out.tolist() == np.roll(np.arange(3 * THREADS), -THREADS).tolist()
    assert flags[0] == 3
    assert not result.findings


@both_modes
def test_the_same_exchange_races_without_the_wait(mode):
    text = kernel(f"{PUT}\n{barrier('')}\n{GET}")
    *_, result = run(text, 3, sanitize=True, check=False, **mode)
    assert "race" in {finding.kind for finding in result.findings}


IN_TURN = f"""%turn = arith.subi %blocks, %above : i32
{until("%turn")}
%total = pto.ldg %out[%zero] : {P} -> i32
%doubled = arith.addi %total, %total : i32
%sum = arith.addi %doubled, %above : i32
%done = arith.addi %turn, %c1 : i32
pto.syncthreads
scf.if %leader {{
  pto.stg %sum, %out[%zero] : {P}, i32
  pto.threadfence
  pto.stg %done, %flags[%zero] : {P}, i32
}}"""


@checked_modes
def test_blocks_take_turns_from_the_last_to_the_first(mode):
    _, out, result = run(kernel(IN_TURN), 4, **mode)
    assert out[0] == ((4 * 2 + 3) * 2 + 2) * 2 + 1
    assert not result.findings


def test_turns_take_time_one_after_another():
    one, four = (run(kernel(IN_TURN), blocks, timing=True)[2] for blocks in (1, 4))
    assert four.cycles - four.launch_cycles > 3 * (one.cycles - one.launch_cycles)


def test_the_scalar_unit_goes_on_while_its_threads_wait():
    release = f"pto.st_dev %c1, %flags[%zero] : {P}, i32"
    text = kernel(f"{until('%c1')}\npto.stg %id, %out[%own] : {P}, i32", after=release)
    assert run(text, 1, timing=True)[1].tolist() == list(range(THREADS))


@both_modes
@pytest.mark.parametrize("blocks", [1, 3])
def test_a_flag_that_nobody_sets_is_a_deadlock_at_the_loop(blocks, mode):
    text = kernel(barrier(until(f"%c{THREADS}")))
    *_, result = run(text, blocks, check=False, **mode)
    assert result.status == "deadlock"
    assert "a write to bytes 0 to 3 of %flags" in result.errors[0].message
    assert result.errors[0].locations[0].line == line_of(text, "// spin")
