"""Writes small build folders, laid out as PyPTO lays them out."""

import json
import shutil

import pytest

from tests.support import EXAMPLES

MLP = EXAMPLES / "pypto" / "mlp"
needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")

P = "!pto.ptr<i32>"
SPMD = "%__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32"


def function(name, parameters, body, kind="vector"):
    return f"""
  func.func @{name}({parameters}) attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    {body}
    return
  }}"""


def module(*functions):
    return f'module attributes {{pto.target_arch = "a2a3"}} {{{"".join(functions)}\n}}\n'


def tile_copy(element):
    view, tile = f"!pto.tensor_view<1x8x{element}>", f"!pto.tile_buf<vec, 1x8x{element}>"
    part = f"!pto.partition_tensor_view<1x8x{element}>"
    parts = "".join(
        f"""
    %{n}_all = pto.make_tensor_view %{n}, shape = [%c1, %c8], strides = [%c8, %c1] : {view}
    %{n}_part = pto.partition_view %{n}_all, offsets = [%c0, %c0], sizes = [%c1, %c8] : {view} -> {part}"""
        for n in ("from", "to")
    )
    body = f"""%c8 = arith.constant 8 : index{parts}
    %at = arith.constant 0 : i64
    %tile = pto.alloc_tile addr = %at : {tile}
    pto.tload ins(%from_part : {part}) outs(%tile : {tile})
    pto.tstore ins(%tile : {tile}) outs(%to_part : {part})"""
    pointer = f"!pto.ptr<{element}>"
    return module(function(f"copy_{element}", f"%from: {pointer}, %to: {pointer}", body))


PUT = f"pto.store_scalar %value, %to[%c0] : {P}, i32"
KERNELS = {
    "put": module(function("put", f"%to: {P}, %value: i32", PUT)),
    "copy_i32": tile_copy("i32"),
    "copy_f32": tile_copy("f32"),
    "extent": module(
        function(
            "extent",
            f"%of: {P}, %to: {P}, %scale: f32, %size: index",
            f"""%whole = arith.index_cast %size : index to i32
    %real = arith.sitofp %whole : i32 to f32
    %scaled = arith.mulf %real, %scale : f32
    %value = arith.fptosi %scaled : f32 to i32
    {PUT}""",
        )
    ),
    "lanes": module(
        function(
            "lanes",
            f"%to: {P}, {SPMD}, %__pypto_spmd_subblock_idx: i32",
            f"""%two = arith.constant 2 : i32
    %first = arith.muli %__pypto_spmd_block_idx, %two : i32
    %core = arith.addi %first, %__pypto_spmd_subblock_idx : i32
    %where = arith.index_cast %core : i32 to index
    pto.store_scalar %__pypto_spmd_block_num, %to[%where] : {P}, i32""",
        )
    ),
    "prefetch": module(
        function(
            "prefetch",
            f"%to: {P}, %value: i32, %workspace: !pto.ptr<i8>",
            f"""%c8 = arith.constant 8 : index
    %all = pto.make_tensor_view %to, shape = [%c8], strides = [%c1] : !pto.tensor_view<8xi32>
    %part = pto.partition_view %all, offsets = [%c0], sizes = [%c8] : !pto.tensor_view<8xi32> -> !pto.partition_tensor_view<8xi32>
    %context = pto.make_prefetch_async_context(%workspace : !pto.ptr<i8>) -> !pto.prefetch_async_context
    %event = pto.tprefetch_async(%part, %context : !pto.partition_tensor_view<8xi32>, !pto.prefetch_async_context) -> !pto.async_event
    {PUT}""",
        )
    ),
    "two_way": module(
        *(
            function(
                f"two_way_{core}",
                f"%slots: !pto.ptr<f32>, {SPMD}",
                f"""%at = arith.constant 0 : i32
    pto.{core}_initialize_pipe {{dir_mask = 3, slot_size = 1024}} (gm_slot_buffer = %slots : !pto.ptr<f32>, c2v_consumer_buf = %at : i32, v2c_consumer_buf = %at : i32)""",
                kind,
            )
            for core, kind in (("aic", "cube"), ("aiv", "vector"))
        )
    ),
    "pair": module(
        function("pair_aic", f"%to: {P}, %value: i32", PUT, "cube"),
        function("pair_aiv", f"%to: {P}, %value: i32", PUT.replace("%c0", "%c1")),
    ),
}
IDS = ["put", "copy_i32", "copy_f32", "extent", "lanes", "pair_aic", "pair_aiv"]
IDS += ["prefetch", "two_way_aic", "two_way_aiv"]
EXTENT_WRAPPER = """
extern "C" void kernel_entry(__gm__ int64_t* args) {
    __gm__ Tensor* of_tensor = reinterpret_cast<__gm__ Tensor*>(args[0]);
    // Extract dynamic dim: size
    int64_t size = (static_cast<int64_t>(of_tensor->shapes[0]) / 3);
}
"""


def write_folder(folder, orchestration, parameters=None, directions=()):
    """`parameters` has the shape and the type for each name."""
    kernels = [
        {"func_id": number, "name": name, "core_type": "aic" if "aic" in name else "aiv"}
        for number, name in enumerate(IDS)
    ]
    signature = ", ".join(f"_D.{each}" for each in directions)
    files = {f"ptoas/{name}.pto": text for name, text in KERNELS.items()} | {
        "orchestration/main.cpp": orchestration,
        "kernels/aiv/extent.cpp": EXTENT_WRAPPER,
        "kernel_config.py": f"""raise SystemExit("this file is read, and never run")
ORCHESTRATION = {{
    "source": str(_ROOT_DIR / "orchestration" / "main.cpp"),
    "function_name": "aicpu_orchestration_entry",
    "signature": [{signature}],
}}
KERNELS = {kernels!r}
""",
    }
    if parameters:
        listed = [{"name": n, "shape": s, "dtype": t} for n, (s, t) in parameters.items()]
        files["compiled_meta.json"] = json.dumps({"params": listed})
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
