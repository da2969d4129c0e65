import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from unflip.noise.injection import Injection
from unflip.noise.synthetic import BinaryStream, MultiLabelStream
from unflip.rates import Rates


def flip_rates(events):
    wrong = events.seen != events.true
    return wrong[events.true > 0].mean(), wrong[events.true < 0].mean()


@pytest.mark.parametrize(
    "make",
    [
        lambda: BinaryStream(4, 0.3, Rates(0.2, 0.1), drift=130, other_noise=Rates(0.0, 0.4)),
        lambda: BinaryStream(1, drift=100),
        lambda: MultiLabelStream(4, 5, Injection.parse("dirty:0.6", 0), drift=130),
    ],
)
def test_events_do_not_depend_on_how_many_are_taken_at_a_time(make):
    stream = make()
    pieces = [stream.take(rows) for rows in (1, 0, 129, 7, 500, 363)]
    for whole, parts in zip(make().take(1000), zip(*pieces, strict=True), strict=True):
        assert np.array_equal(whole, np.concatenate(parts))


def test_classes_have_the_stated_share_and_are_nearly_separable():
    features, _, true = BinaryStream(positive_share=0.2).take(20_000)
    assert np.mean(true > 0) == pytest.approx(0.2, abs=0.01)
    assert 0.95 < LogisticRegression().fit(features, true).score(features, true) < 0.98


@pytest.mark.parametrize(("turn", "accuracy"), [(True, 0.81), (False, 0.96)])
def test_a_change_moves_the_boundary_and_the_rates_as_asked(turn, accuracy):
    noise, other = Rates(0.3, 0.1), Rates(0.05, 0.4)
    stream = BinaryStream(noise=noise, drift=20_000, other_noise=other, turn=turn)
    before, after = stream.take(20_000), stream.take(20_000)
    assert flip_rates(before) == pytest.approx(noise, abs=0.02)
    assert flip_rates(after) == pytest.approx(other, abs=0.02)
    model = LogisticRegression().fit(before.features, before.true)
    assert model.score(after.features, after.true) == pytest.approx(accuracy, abs=0.02)


def test_noise_injected_with_the_streams_seed_is_independent_of_the_stream():
    _, seen, true = BinaryStream(noise=Rates(0.3, 0.3), seed=4).take(40_000)
    injected = Injection.parse("0.3,0.3", 4).flip(true, 0)
    correlations = np.corrcoef([injected != true, seen != true, true])
    assert np.abs(correlations - np.eye(3)).max() < 0.02


def test_tags_are_learnable_and_go_missing_at_the_stated_rate():
    events = MultiLabelStream(10, 5, Injection.parse("missing:0.5", 0)).take(20_000)
    assert np.mean(events.true > 0, axis=0)[[0, -1]] == pytest.approx([0.3, 0.05], abs=0.01)
    assert flip_rates(events) == pytest.approx((0.5, 0.0), abs=0.02)
    first = events.features, events.true[:, 0]
    assert LogisticRegression().fit(*first).score(*first) > 0.9


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: BinaryStream(features=0), "at least 1 feature"),
        (lambda: BinaryStream(positive_share=1), "share of positives"),
        (lambda: BinaryStream(drift=-1), "between changes"),
        (lambda: BinaryStream(noise=Rates(0.5, 0.5)), "impossible"),
        (lambda: MultiLabelStream(labels=0), "at least 1 label"),
        (lambda: MultiLabelStream(injection=Injection.parse("0.1,0.1", 0)), "extra:R"),
    ],
)
def test_impossible_settings_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
