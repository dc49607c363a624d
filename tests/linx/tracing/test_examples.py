"""The examples, with each instruction reported."""

import subprocess
import sys

import numpy as np
import pytest

import npusim
from npusim.isa.linx.tracing import flows, homes
from tests.linx.programs import EXAMPLES
from tests.linx.tracing.shadow import LinxShadow

OUTPUTS = {"matmul": "c", "matmul_4pe": "c", "rmsnorm_static": "y", "softmax_simt": "y"}


def outcome(name, timing, *observers):
    kernel, out = npusim.load(EXAMPLES / f"{name}.elf"), np.zeros(8192, np.uint8)
    result = kernel.run(memory={OUTPUTS[name]: out}, timing=timing, observers=observers)
    return out.tobytes(), result.cycles, result.findings, result.exit_code


@pytest.mark.parametrize("timing", [False, True])
@pytest.mark.parametrize("name", OUTPUTS)
def test_the_reports_account_for_every_byte_and_change_nothing(name, timing):
    shadow = LinxShadow(samples=not timing)
    assert outcome(name, timing, shadow) == outcome(name, timing)
    assert not shadow.faults
    assert shadow.checked["sources"] > 10
    assert not +shadow.probed


def test_the_shadow_notices_a_wrong_address_and_a_missing_dependence(monkeypatch):
    monkeypatch.setattr(homes.Home, "storage", lambda home, form: "one for all")
    monkeypatch.setattr(flows, "_at", lambda source, positions: np.arange(1))
    outcome("matmul", False, shadow := LinxShadow(samples=1))
    assert {"TMATMUL: a source differs from what was written"} < set(shadow.faults)
    assert "TMATMUL: an element depends on more than is listed" in shadow.faults


def test_a_plain_run_imports_no_tracing():
    script = (
        f"import sys, npusim; npusim.load({str(EXAMPLES / 'softmax_simt.elf')!r}).run();"
        "sys.exit(any('tracing' in name or 'executed' in name for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
