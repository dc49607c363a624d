import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="module")
def _quiet_floats():
    """A run turns NumPy's floating-point warnings off; so do tests that call the maths directly."""
    with np.errstate(all="ignore"):
        yield
