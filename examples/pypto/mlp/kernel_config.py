"""Which kernel each id of the orchestration stands for."""

from pathlib import Path

_ROOT_DIR = Path(__file__).parent

ORCHESTRATION = {
    "source": str(_ROOT_DIR / "orchestration" / "mlp.cpp"),
    "function_name": "aicpu_orchestration_entry",
}

KERNELS = [
    {"func_id": 0, "name": "rms_norm", "core_type": "aiv"},
    {"func_id": 1, "name": "up_proj", "core_type": "aic"},
    {"func_id": 2, "name": "silu", "core_type": "aiv"},
    {"func_id": 3, "name": "down_proj", "core_type": "aic"},
]
