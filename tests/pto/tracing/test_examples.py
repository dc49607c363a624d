import numpy as np
import pytest

from npusim.core.observer import Detail
from tests.pto.tracing.shadow import Shadow
from tests.support import both_modes
from traces.refresh import CASES

EXAMPLES = [case for case in CASES if case.job.kernel.startswith("pto/")]


def outcome(case, mode, *observers):
    prepared = case.job.prepare()
    result = prepared.run(**{"timing": False, **mode}, observers=observers)
    arrays = [each.tobytes() for each in prepared.args if isinstance(each, np.ndarray)]
    return result.status, result.cycles, result.findings, arrays


@both_modes
@pytest.mark.parametrize("case", EXAMPLES, ids=lambda case: case.name)
def test_instructions_account_for_every_byte_and_change_nothing(case, mode):
    shadow = Shadow(samples=1)
    assert outcome(case, mode, shadow) == outcome(case, mode)
    assert not shadow.faults
    assert shadow.checked["dependences"]


@pytest.mark.parametrize("kernel", ["softmax", "vector_micro", "sdma_peer_put"])
def test_the_data_flow_is_whole_without_integer_arithmetic(kernel):
    case = next(each for each in EXAMPLES if each.job.kernel == f"pto/{kernel}.pto")
    shadow = Shadow(samples=0)
    shadow.needs &= ~Detail.SCALARS
    outcome(case, {}, shadow)
    assert not shadow.faults
    assert shadow.checked["sources"]
