"""One orchestration holds all the cases, since compiling takes most of the time."""

import numpy as np
import pytest

import npusim
from npusim.base.errors import LimitError, UnsupportedError
from npusim.integrations.card import Card
from npusim.integrations.pypto import orchestration, runtime
from npusim.integrations.pypto.build import Build
from tests.pypto.folders import needs_compiler, write_folder
from tests.support import both_modes, line_of

pytestmark = needs_compiler

CASES = {
    "views": """
        uint32_t grid[] = {4, 4}, size[] = {1, 2}, at[] = {1, 2};
        put(out.reshape(grid, 2).view(size, at), 7);
        put(out.reshape(grid, 2).transpose(0, 1).view(size, at), -8);""",
    "steered": """
        Arg fetch; fetch.add_input(in); fetch.add_output(made_ci);
        Tensor made = rt_submit_aiv_task(COPY_I32, fetch).get_ref(0);
        for (int i = 0; i < get_tensor_data<int32_t>(made, 1, second); i++) put(from(out, i), i + 1);""",
    "host_write": """
        made_ci.set_initial_value(5);
        Tensor made = alloc_tensors(made_ci).get_ref(0);
        put(made, 1);
        copy(made, out);
        set_tensor_data<int32_t>(made, 1, second, -2);
        copy(made, from(out, 8));""",
    "extent": """
        L0TaskArgs args; args.add_input(from(in, 1)); args.add_output(out); args.add_scalar(to_u64(1.5f));
        rt_submit_aiv_task(EXTENT, args);""",
    "lanes": """
        Arg args; args.add_output(out); args.launch_spec.set_block_num(rt_available_aiv_count() / 16);
        rt_submit_task({INVALID_KERNEL_ID, LANES, LANES}, args);""",
    "mixed": """
        Arg args; args.add_output(out); args.add_scalar(9);
        rt_submit_task({PAIR_AIC, PAIR_AIV, INVALID_KERNEL_ID}, args);""",
    "predicate": """
        Tensor made = alloc_tensors(made_ci).get_ref(0);
        PTO2TaskId filled = copy(in, made);
        for (int i = 0; i < 4; i++) {
            CoreTaskPredicate test; test.op = PredicateOp::GT; test.target = 2;
            test.operand.tensor = &made; test.operand.ndims = 1; test.operand.indices[0] = i;
            Arg args; args.add_output(from(out, i, 1)); args.add_scalar(1);
            args.set_dependencies(&filled, 1); args.set_predicate(test);
            rt_submit_aiv_task(PUT, args);
        }""",
    "chain": """
        PTO2TaskId first = put(out, 1);
        Arg fence; fence.set_dependencies(&first, 1); fence.set_allow_early_resolve(true);
        PTO2TaskId joined = rt_submit_dummy_task(fence).task_id();
        Arg last; last.add_output(out); last.add_scalar(2); last.set_dependencies(&joined, 1);
        rt_submit_aiv_task(PUT, last);""",
    "overwrite_after_read": """
        Tensor made = alloc_tensors(made_ci).get_ref(0);
        copy(made, out);
        copy(in, made);""",
    "manual_read": """
        PTO2_SCOPE(PTO2ScopeMode::MANUAL) { copy(in, out); }
        get_tensor_data<int32_t>(out, 1, second); // unordered""",
    "read_float": """
        TensorCreateInfo real_inline7_ci(eight, 1, DataType::FLOAT32);
        Arg args; args.add_input(in); args.add_output(real_inline7_ci);
        printf("%g\\n", get_tensor_data<float>(rt_submit_aiv_task(COPY_F32, args).get_ref(0), 1, second));""",
    "prefetch": "Arg args; args.add_output(out); args.add_scalar(4); rt_submit_aiv_task(PREFETCH, args);",
    "old_pipe": """
        uint32_t one_way[] = {2 * 4 * 256};
        TensorCreateInfo gm_pipe_buffer_0_ci(one_way, 1, DataType::FLOAT32, /*manual_dep=*/true);
        Arg args; args.add_output(gm_pipe_buffer_0_ci); args.launch_spec.set_block_num(2);
        rt_submit_task({TWO_AIC, TWO_AIV, TWO_AIV}, args);""",
    "write_input": "put(in, 99); copy(in, out);",
    "nested": "PTO2_SCOPE(PTO2ScopeMode::MANUAL) { PTO2_SCOPE() {} }",
    "gaps": "uint32_t turned[] = {4, 4}; out.reshape(turned, 2).transpose(0, 1).reshape(turned, 2);",
    "outside": "uint32_t far[] = {16}; get_tensor_data<int32_t>(in, 1, far);",
    "bad_id": "Arg args; PTO2TaskId none; args.set_dependencies(&none, 1); rt_submit_dummy_task(args);",
    "bad_kernel": "rt_submit_aiv_task(99, Arg());",
    "wrong_core": "rt_submit_aic_task(PUT, Arg());",
    "crash": "alloc_tensors(made_ci); *(volatile int*)8 = 0;",
    "spin": "for (volatile int i = 0;;) i = 1;",
    "flood": "for (;;) rt_submit_dummy_task(Arg());",
}
SOURCE = f"""#include <stdio.h>
#include "runtime.h"
enum {{ PUT, COPY_I32, COPY_F32, EXTENT, LANES, PAIR_AIC, PAIR_AIV, PREFETCH, TWO_AIC, TWO_AIV }};
static Tensor from(const Tensor& whole, uint32_t first, uint32_t count = 0) {{
    uint32_t size[] = {{count ? count : whole.shapes[0] - first}};
    return whole.view(size, &first);
}}
static PTO2TaskId put(const Tensor& to, int32_t value) {{
    Arg args; args.add_output(to); args.add_scalar(value);
    return rt_submit_aiv_task(PUT, args).task_id();
}}
static PTO2TaskId copy(const Tensor& source, const Tensor& to) {{
    Arg args; args.add_input(source); args.add_output(to);
    return rt_submit_aiv_task(COPY_I32, args).task_id();
}}
extern "C" void aicpu_orchestration_entry(const ChipStorageTaskArgs& orch_args) {{
    Tensor in = from_tensor_arg(orch_args.tensor(0));
    Tensor out = from_tensor_arg(orch_args.tensor(1));
    uint32_t eight[] = {{8}}, second[] = {{1}};
    TensorCreateInfo made_ci(eight, 1, DataType::INT32);
    switch (from_u64<int32_t>(orch_args.scalar(0))) {{
{"".join(f"    case {n}: {{ {body}{chr(10)}    break; }}{chr(10)}" for n, body in enumerate(CASES.values()))}
    }}
}}
"""
GIVEN = [1, 3, 2, 4, *range(5, 17)]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("build"), SOURCE, directions=["IN", "OUT"])
    return Build(folder, Card())


@pytest.fixture
def run(build):
    def run(case, **options):
        given, out = np.array(GIVEN, np.int32), np.full(16, -1, np.int32)
        result = build.run(given, out, np.int32(list(CASES).index(case)), **options)
        assert given.tolist() == GIVEN
        return result, out.tolist()

    return run


def problems(result):
    return [finding for finding in result.findings if finding.severity != "note"]


@both_modes
@pytest.mark.parametrize(
    ("case", "want"),
    [
        ("views", [0] * 6 + [7, 0, 0, -8]),
        ("steered", [1, 2, 3]),
        ("host_write", [1] + [5] * 7 + [1, -2] + [5] * 6),
        ("extent", [int(15 // 3 * 1.5)]),
        ("lanes", [3] * 6),
        ("mixed", [9, 9]),
        ("predicate", [0, 1, 0, 1]),
        ("chain", [2]),
    ],
)
def test_values(run, case, want, mode):
    result, out = run(case, **mode)
    assert not result.errors
    assert out == want + [0] * (16 - len(want))


def test_tasks_wait_for_the_orchestration_and_the_scheduler(run, build):
    first, join, last = run("chain", timing=True)[0].tasks
    submit, ready, early = (
        build.machine[f"runtime.{n}_cycles"] for n in ("submit", "ready", "early")
    )
    assert (first.after, join.after, last.after) == ((), (0,), (1,))
    assert first.start == submit + ready
    assert last.start == pytest.approx(first.end + early, abs=1)


def test_a_predicate_does_not_hold_up_the_orchestration(run):
    tasks = run("predicate", timing=True)[0].tasks
    assert len({task.start for task in tasks[1:]}) == 1


def test_the_runtime_does_not_order_a_write_after_a_read(run):
    (race,) = run("overwrite_after_read", sanitize=True)[0].errors
    assert race.kind == "race"
    assert "made" in race.message


def test_a_read_by_the_orchestration_orders_later_tasks(run):
    assert not run("host_write", sanitize=True)[0].errors


def test_a_read_that_waits_for_nothing_is_reported(run):
    (finding,) = problems(run("manual_read")[0])
    assert (finding.kind, finding.locations[0].line) == ("race", line_of(SOURCE, "// unordered"))


def test_a_cycles_only_run_computes_what_steers_it(run):
    result, _ = run("steered", values=False)
    assert [task.name for task in result.tasks] == ["copy_i32"] + ["put"] * 3
    assert result.cycles == run("steered", timing=True)[0].cycles


def test_a_cycles_only_run_refuses_to_steer_by_what_it_skipped(run):
    assert run("read_float")[0].output == f"{np.int32(3).view(np.float32):g}\n"
    with pytest.raises(UnsupportedError, match="needs real, which this cycles-only run skipped"):
        run("read_float", values=False)


def test_a_prefetch_is_left_out_with_a_note(run):
    result, out = run("prefetch")
    assert (out[0], problems(result)) == (4, [])
    assert any("prefetch is left out" in finding.message for finding in result.findings)


def test_an_older_build_gets_room_for_both_directions_of_a_pipe(run):
    (finding,) = [each for each in run("old_pipe")[0].findings if each.kind == "launch"]
    assert "npusim doubled it" in finding.message


def test_an_input_is_not_copied_back(run):
    result, out = run("write_input")
    assert out[:2] == [99, 3]
    assert any("changes its input in," in finding.message for finding in result.findings)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("nested", "an automatic scope cannot lie in a manual one"),
        ("gaps", "cannot be reshaped"),
        ("outside", "element [16] lies outside in"),
        ("bad_id", "an id that no earlier task has"),
        ("bad_kernel", "no kernel with the id 99"),
        ("wrong_core", "put is a vector kernel"),
        ("crash", "touched memory that it does not own"),
    ],
)
def test_a_fault_of_the_orchestration_is_reported_at_its_line(run, case, words):
    result, _ = run(case)
    (finding,) = result.errors
    line = line_of(SOURCE, "made_ci(" if case == "crash" else CASES[case])
    assert (result.status, finding.locations[0].line) == ("fault", line)
    assert words in finding.message


def test_endless_loops_are_stopped(run, monkeypatch):
    monkeypatch.setattr(runtime, "MAX_SUBMISSIONS", 50)
    with pytest.raises(LimitError, match="limit of 50 tasks"):
        run("flood")
    monkeypatch.setattr(orchestration, "MAX_SILENT_SECONDS", 0.2)
    with pytest.raises(LimitError, match="made no call of its runtime"):
        run("spin")


def test_arguments_that_the_runtime_cannot_take(build):
    good = np.zeros(16, np.int32)
    for args in ([good], [good, np.zeros(16)], [good, np.zeros(32, np.int32)[::2]]):
        with pytest.raises(npusim.InputError):
            build.run(*args)
