import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from unflip.learners.linear.losses import DEFINITIONS, LOSSES, unbiased_loss, unbiased_slope

CLEAN_LOSSES = {
    "logistic": lambda t, y: np.logaddexp(0, -y * t),
    "hinge": lambda t, y: max(0, 1 - y * t),
    "huber": lambda t, y: -4 * y * t if y * t < -1 else (t - y) ** 2 if y * t <= 1 else 0,
    "squared": lambda t, y: (t - y) ** 2,
}


@njit
def loss_and_slope(*case):
    return unbiased_loss(*case), unbiased_slope(*case)


@pytest.mark.parametrize("name", LOSSES)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    score=st.floats(-20, 20).filter(lambda t: abs(abs(t) - 1) > 1e-3),
    true=st.sampled_from([-1.0, 1.0]),
    alpha=st.floats(0.001, 0.999),  # every utility is one such threshold
    total=st.floats(0, 0.95),
    split=st.floats(0, 1),
)
def test_mean_over_the_noise_is_the_clean_loss_and_slope(name, score, true, alpha, total, split):
    rates = total * split, total * (1 - split)
    flip = rates[0] if true > 0 else rates[1]
    kept, lost = (loss_and_slope(LOSSES[name], score, y, alpha, *rates) for y in (true, -true))

    def clean(t):
        own = DEFINITIONS[LOSSES[name]].value  # for a loss with no second formula here
        loss = CLEAN_LOSSES[name](t, true) if name in CLEAN_LOSSES else own(t * true)
        return (1 - alpha if true > 0 else alpha) * loss

    slope = (clean(score + 1e-6) - clean(score - 1e-6)) / 2e-6
    mean = (1 - flip) * np.array(kept) + flip * np.array(lost)
    assert mean == pytest.approx([clean(score), slope], abs=1e-5)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("score", [-1e100, -800.0, 800.0, 1e100])
def test_extreme_scores_stay_finite(name, score):
    assert np.isfinite(loss_and_slope(LOSSES[name], score, 1.0, 0.5, 0.3, 0.1)).all()
