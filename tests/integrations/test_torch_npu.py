"""The stand-in for torch_npu, where torch is installed. torch changes for good, so it runs apart."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.integrations.standins import PRELUDE, PTODSL, write

SCRIPT = """
import copy, pytest, torch
assert torch.npu.is_available()  # with no import of torch_npu, as torch loads it
import torch_npu
torch_npu.npu.set_compile_mode(jit_compile=False)
torch.npu.config.allow_internal_format = False
launch = Traced(COPY)[2, torch.npu.current_stream()._as_parameter_]

host = torch.from_numpy(x)
for a in (host.npu(), host.to("npu:0"), host.to(device=torch.device("npu")), host.to("npu", torch.float32, True),
          torch.as_tensor(x, device="npu"), torch.as_tensor(host, device="npu"), host.to(host.npu())):
    assert a.is_npu and not host.is_npu and a.data_ptr() != host.data_ptr()
for b in (torch.zeros(1024, device=a.device), torch.zeros_like(a), a * 0, copy.deepcopy(a).zero_(), a.new_zeros(1024)):
    before = b.cpu()
    launch(a.data_ptr(), b, 16)
    torch.testing.assert_close(b, a)
    assert not before.any() and not before.is_npu and b.to("npu") is b and b.to(torch.half).is_npu
assert not host.clone().copy_(a).is_npu and not torch.zeros_like(a, device="cpu").is_npu

wide = torch.zeros(4096, dtype=torch.bfloat16, device="npu")
launch(a, wide[2048:].data_ptr(), 16)
assert wide.view(torch.float32)[1024:].equal(a)

layer = torch.nn.Linear(4, 4).npu()
layer(torch.ones(4, device="npu")).sum().backward()
assert layer.weight.is_npu and layer.weight.grad.sum() == 16
torch.manual_seed(1)
torch.set_default_device("npu")
assert torch.ones(1).is_npu and not torch.ones(1, device="cpu").is_npu
torch.set_default_device("cpu")
assert not torch.ones(1).is_npu and not hasattr(torch_npu, "npu_rms_norm")

start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
start.record()
launch(host, b, 16)
end.record()
print(f"{start.elapsed_time(end) * 1000:.2f} us on the card, 1 warning")
"""


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_tensors_move_to_the_card_and_back_as_copies(tmp_path):
    write(PTODSL | {"script.py": PRELUDE + SCRIPT}, tmp_path)

    command = [sys.executable, "-m", "npusim", "exec", "--no-ptoas", tmp_path / "script.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    first, *_, last = done.stdout.splitlines()
    assert last.endswith(f"7 launches, {first}")
    assert "argument 1 of copy is a tensor on the host" in done.stdout
