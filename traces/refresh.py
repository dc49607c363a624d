"""Rewrites the reference result of each example: `make traces`. The tests compare against them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from npusim.batch.suite_file import Case, read_suite

FORMAT_VERSION = 1
HERE = Path(__file__).parent
CASES = read_suite(HERE.parent / "examples")
SAMPLES = 8
ELF_OUTPUTS = {
    "linx/matmul.elf": "c:f32",
    "linx/matmul_4pe.elf": "c:f32",
    "linx/softmax_simt.elf": "y:f32",
    "linx/rmsnorm_static.elf": "y:f16",
    "linx/rmsnorm_dynamic.elf": "y:f16",
}


def path_of(case: Case) -> Path:
    """Where an example's reference is kept."""
    return HERE / f"{Path(case.name).stem}.json"


def trace(case: Case) -> dict[str, Any]:
    """What an example does in each mode."""
    functional = {"timing": False, "sanitize": False}
    modes = {"functional": _run(case, **functional), "timing": _run(case, timing=True)}
    return {"version": FORMAT_VERSION, **modes}


def _run(case: Case, **mode: bool) -> dict[str, Any]:
    outputs = [ELF_OUTPUTS[case.name]] if case.name in ELF_OUTPUTS else []
    prepared = replace(case.job, outputs=outputs).prepare()
    result = prepared.run(**mode)
    arrays = [*prepared.args, *prepared.outputs.values()]
    return {
        "status": result.status,
        "cycles": result.cycles,
        "findings": [finding.kind for finding in result.findings],
        "ops": {unit.name: unit.ops for unit in result.units},
        "memory": [_digest(array) for array in arrays if isinstance(array, np.ndarray)],
    }


def _digest(array: np.ndarray) -> list[float]:
    """Two sums and a few elements. A hash would change with the last bits of the host's BLAS."""
    values = array.astype(np.float64).ravel()
    weighted = np.abs(values) @ np.linspace(0, 1, values.size)
    samples = values[np.linspace(0, values.size - 1, SAMPLES, dtype=int)]
    return [float(f"{number:.6g}") for number in (np.abs(values).sum(), weighted, *samples)]


if __name__ == "__main__":
    for case in CASES:
        path_of(case).write_text(json.dumps(trace(case), indent=1) + "\n")
