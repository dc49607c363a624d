"""SwiGLU's gate, y = silu(a) * b, as an ordinary PTODSL script. Nothing in it knows of npusim.

npusim exec --timing examples/scripts/swiglu.py
npusim exec --sanitize examples/scripts/swiglu.py --no-sync
"""

import sys

import torch
import torch_npu  # noqa: F401
from ptodsl import pto, scalar

BLOCKS, ROWS, COLUMNS = 8, 16, 256
Buffer = pto.ptr(pto.f32, "gm")


@pto.jit(target="a5", kernel_kind="vector", insert_sync="--no-sync" not in sys.argv)
def swiglu(a: Buffer, b: Buffer, y: Buffer):
    shape = [BLOCKS * ROWS, COLUMNS]
    a_all, b_all, y_all = (
        pto.make_tensor_view(p, shape=shape, strides=[COLUMNS, 1]) for p in (a, b, y)
    )
    gate, up, out = (pto.alloc_tile(shape=[ROWS, COLUMNS], dtype=pto.f32) for _ in range(3))
    mine = {"offsets": [scalar.index_cast(pto.get_block_idx()) * ROWS, 0], "sizes": [ROWS, COLUMNS]}

    pto.tile.load(a_all, gate, **mine)
    pto.tile.load(b_all, up, **mine)
    pto.tile.neg(gate, out)
    pto.tile.exp(out, out)
    pto.tile.adds(out, 1.0, out)
    pto.tile.div(gate, out, out)
    pto.tile.mul(out, up, out)
    pto.tile.store(out, y_all, **mine)


torch.manual_seed(0)
a, b = torch.randn(2, BLOCKS * ROWS, COLUMNS, device="npu")
y = torch.empty_like(a)
swiglu.compile()[BLOCKS, None](a, b, y)
torch.npu.synchronize()
torch.testing.assert_close(y, torch.nn.functional.silu(a) * b)
print("swiglu matches torch")
