import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from npusim.integrations.pypto.manifest import read_config, read_parameters
from tests.pypto.folders import KERNELS, MLP, needs_compiler, write_folder
from tests.support import line_of

SOURCE = """#include "pto_orchestration_api.h"
extern "C" void aicpu_orchestration_entry(const ChipTaskArgs& orch_args) {
    const ChipTensor& ext_lens = orch_args.tensor(0).ref();
    const ChipTensor& ext_out = orch_args.tensor(1).ref();
    int32_t value = from_u64<int32_t>(orch_args.scalar(0));
    int64_t rows = (int64_t)orch_args.tensor(1).ref().shapes[0];

    // Task 0: put
    CoreTaskArgs params_t0;
    params_t0.add_output(ext_out);
    params_t0.add_scalar(value / 2 + rows);
    rt_submit_aiv_task(0, params_t0);

    // Group pair: MixedKernels (AIC + AIV lanes)
    CoreTaskArgs params_t1;
    params_t1.add_inout(ext_lens);
    params_t1.add_scalar(value);
    MixedKernels mixed_1 = {5, 6, INVALID_KERNEL_ID};
    rt_submit_task(mixed_1, params_t1);
}
"""
PARAMETERS = {"lens": ([4], "int32"), "value": (None, "int32"), "out": ([-1, 2], "int32")}


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "build", SOURCE, PARAMETERS)


def text(output):
    return " ".join((output.out + output.err).split())


@pytest.fixture
def mlp_options(tmp_path):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(16, 128)).astype(np.float32)
    up, down = (generator.normal(0, 0.1, s).astype(np.float16) for s in ((128, 512), (512, 128)))
    hidden = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) @ up
    arrays = {"x": x, "w_up": up, "w_down": down, "out": x + hidden / (1 + np.exp(-hidden)) @ down}
    words = ["--no-ptoas", "--sanitize", "--atol", "1e-2", "--json", "result.json"]
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
        words += ["--golden" if name == "out" else "--arg", f"{name}={name}.npy"]
    return words


@needs_compiler
def test_the_example_matches_numpy(cli, mlp_options):
    output = cli("program", MLP, *mlp_options, "--strict", "--report", "report.html")
    assert output.code == 0, text(output)
    tasks = json.loads(Path("result.json").read_text())["tasks"]
    assert [task["after"] for task in tasks] == [[], [0], [1], [2], [1], [4], [1], [6], [1], [8]]
    assert "down_proj" in Path("report.html").read_text()


@needs_compiler
def test_a_deleted_dependency_is_reported_at_the_python_line(cli, mlp_options):
    source = Path(shutil.copytree(MLP, "mlp"), "orchestration/mlp.cpp")
    source.write_text(source.read_text().replace("down.set_dependencies(&ready, 1);", ""))
    Path("layer.py").write_text("\nactivated[:, first:] = silu(hidden)\n")
    kernel, store = Path("mlp/ptoas/silu.pto"), "outs(%to : !half_slice)"
    kernel.write_text(kernel.read_text().replace(store, f'{store} loc("layer.py":2:1)'))
    assert cli("program", "mlp", *mlp_options).code == 1
    findings = json.loads(Path("result.json").read_text())["findings"]
    race = next(
        each for each in findings if each["kind"] == "race" and "activated" in each["message"]
    )
    assert {Path(place["path"]).name for place in race["locations"]} >= {
        "layer.py",
        "down_proj.pto",
    }


@needs_compiler
def test_ptoas_gives_the_sync_where_it_is_there(cli, monkeypatch, tmp_path):
    """This one inserts no sync at all, so the races inside each core show whose text ran."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ptoas = tmp_path / "ptoas"
    ptoas.write_text(f"""#!{sys.executable}
import sys
assert {{"--enable-insert-sync", "--pto-level=level3"}} < set(sys.argv)
source, _, lowered = sys.argv[-3:]
open(lowered, "w").write(open(source).read().replace("%__pypto_spmd_", "%arg_"))
""")
    ptoas.chmod(0o755)
    output = cli("program", MLP, "--sanitize", "--ptoas", ptoas)
    assert output.code == 1
    assert "up_proj.synced.pto" in text(output)
    assert "ran with ptoas's sync" in text(output)
    assert "races inside a core not checked" not in text(output)


@needs_compiler
def test_what_is_not_given_is_made_up_and_said(cli, folder):
    source = folder / "orchestration/main.cpp"
    source.write_text("// 编排\n" + SOURCE, encoding="utf-16", newline="\r\n")
    np.zeros(6, np.int32).tofile("out.bin")
    output = cli(
        "program", folder, "--arg", "out=out.bin", "--arg", "value=-8", "--out", "out=got.npy"
    )
    assert output.code == 0, text(output)
    assert np.load("got.npy").view(np.int32).tolist() == [-8 // 2 + 3, 0, 0, 0, 0, 0]
    assert "may decide how much work is done: lens" in text(output)


@needs_compiler
def test_a_folder_that_was_built_without_ptoas(cli, tmp_path):
    files = {"kernels/aiv/put.pto": KERNELS["put"], "kernels/pair.pto": KERNELS["pair"]}
    for name, content in {**files, "orchestration/main.cpp": SOURCE}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    args = ["--arg", "zeros:2xi32", "--arg", "zeros:3xi32", "--arg", "6"]
    output = cli("program", ".", *args, "--golden", "lens=fill:6:2xi32")
    assert output.code == 0, text(output)


def test_an_older_folder_has_its_shapes_in_a_debug_script(folder):
    (folder / "compiled_meta.json").unlink()
    (folder / "debug").mkdir()
    (folder / "debug/run.py").write_text("""def _inline_inputs():
    lens = torch.randint(0, 8, (4,), dtype=torch.int32)
    value = None  # a scalar
    x = torch.randn((1, 8), dtype=torch.bfloat16)  # dynamic
    out = torch.zeros((1, 2), dtype=torch.float32)
""")
    found = [(p.name, str(p.element), p.shape, p.is_output) for p in read_parameters(folder, "")]
    assert found == [
        ("lens", "i32", (4,), False),
        ("value", "None", None, False),
        ("x", "bf16", (-1, 8), False),
        ("out", "f32", (1, 2), True),
    ]


def test_the_config_is_read_as_users_save_it(folder):
    clean, path = read_config(folder), folder / "kernel_config.py"
    path.write_text(
        "HALF = 1 / 2  # 配置\n" + path.read_text(), encoding="utf-8-sig", newline="\r\n"
    )
    assert read_config(folder) == clean


OUT = ("--arg", "out=zeros:3x2xi32")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "does not record the whole shape of out"),
        (("--arg", "out=zeros:3x3xi32"), "out is ?x2xi32, and was given 3x3 of int32"),
        ((*OUT, "--arg", "lens=zeros:4xi64"), "lens is 4xi32, and was given 4 of int64"),
        ((*OUT, "--arg", "lens=3"), "lens needs an array"),
        ((*OUT, "--arg", "value=1.5"), "value needs a value of i32"),
        ((*OUT, "--arg", "lenz=1"), "did you mean 'lens'"),
        (("--arg", "zeros:4xi32"), "takes 3 arguments, and got 1"),
        ((*OUT, "--json", "build/compiled_meta.json"), "will not be overwritten"),
        ((*OUT, "--target", "linx-0.59"), "cannot"),
    ],
)
def test_bad_arguments(cli, folder, words, message):
    output = cli("program", folder, *words)
    assert output.code == 2
    assert message in text(output)


@pytest.mark.parametrize(
    ("name", "old", "new", "code", "message"),
    [
        ("kernel_config.py", "KERNELS =", "KERNELS = =", 2, "kernel_config.py:7"),
        ("kernel_config.py", "KERNELS", "OTHER", 2, "it lacks 'KERNELS'"),
        ("kernel_config.py", "aicpu_orchestration_entry", "a b", 2, "not the name of a function"),
        ("kernel_config.py", '"main.cpp"', '"gone.cpp"', 2, "cannot read"),
        (
            "kernel_config.py",
            "'put'",
            "'put', 'external': True, 'source': 'a.cpp'",
            4,
            "only as C++",
        ),
        (
            "kernel_config.py",
            "KERNELS",
            "RUNTIME_CONFIG = {'runtime': 'x'}\nKERNELS",
            4,
            "runtime x",
        ),
        ("orchestration/main.cpp", "_entry", "", 2, "has no function aicpu_orchestration_entry"),
        ("compiled_meta.json", "[4]", "4", 2, "not as PyPTO writes it"),
        ("compiled_meta.json", "[4]", "[Infinity]", 2, "not as PyPTO writes it"),
        ("compiled_meta.json", "{", "", 2, "not as PyPTO writes it"),
        ("compiled_meta.json", "int32", "int3", 4, "has the type int3"),
    ],
)
def test_bad_folders(cli, folder, name, old, new, code, message):
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    output = cli("program", "build", *OUT)
    assert output.code == code
    assert message in text(output)


def test_the_folder_above_a_build_points_to_it(cli, folder):
    assert "try build" in text(cli("program", "."))


@needs_compiler
def test_a_call_that_the_header_lacks(cli, folder):
    source = SOURCE.replace("rt_submit_aiv_task", "rt_submit_later")
    (folder / "orchestration/main.cpp").write_text(source)
    output = cli("program", "build", *OUT)
    assert output.code == 4
    assert f"main.cpp:{line_of(source, 'rt_submit_later')}" in text(output)


def test_a_missing_compiler(cli, folder, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CXX", raising=False)
    output = cli("program", folder, *OUT)
    assert output.code == 2
    assert "needs a C++ compiler" in text(output)
