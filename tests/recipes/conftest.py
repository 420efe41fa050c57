import numpy as np
import pytest

from tests.recipes.scenes import scene


@pytest.fixture
def photo():
    return scene(240, 200)


@pytest.fixture
def ellipses():
    """One face in the middle of `photo`, and a tilted one that reaches past its left edge."""
    return np.array([[40, 28, 1.5, 130.3, 80.6], [30, 20, -1.1, 8.2, 140.4]])
