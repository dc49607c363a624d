"""With NPUSIM_SHADOW=1, each run of every Linx test also checks the instructions that it reports."""

import os

import pytest

from tests.linx.tracing.shadow import shadowed

if os.environ.get("NPUSIM_SHADOW"):

    @pytest.fixture(autouse=True)
    def _shadow():
        with shadowed() as shadows:
            yield
        assert not any(each.faults for each in shadows), [each.faults for each in shadows]
