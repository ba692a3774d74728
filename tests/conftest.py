import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from quotamatch._backends.native import FORCED_STRATEGY

pytest.register_assert_rewrite("conditions", "problems")

common_settings = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=200, **common_settings)
settings.register_profile("campaign", max_examples=20_000, **common_settings)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["dense", "screening", "candidates"])
def strategy(request):
    """Force each strategy in turn, on problems of any shape."""
    with FORCED_STRATEGY.set(request.param):
        yield request.param
