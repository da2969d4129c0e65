import numpy as np
import pytest

from unflip.noise.injection import Injection

ROWS = 40_000


def signs(shape, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], shape)


def corrupted(spec, labels=12, rows=ROWS):
    true = signs((rows, labels)).astype(float)
    return true, Injection.parse(spec, 3).corrupt(true, np.full(rows, labels), 0)


def test_each_class_flips_at_its_own_rate_and_missing_labels_stay_missing():
    true = np.random.default_rng(0).choice([-1, 0, 1], 3 * ROWS).astype(np.int8)
    seen = Injection.parse("0.3, 0.1", 0).flip(true, 0)
    assert seen.dtype == np.int8
    assert np.mean(seen[true == 1] == -1) == pytest.approx(0.3, abs=0.01)
    assert np.mean(seen[true == -1] == 1) == pytest.approx(0.1, abs=0.01)
    assert not seen[true == 0].any()


def test_flips_are_unrelated_between_seeds_and_between_neighbours():
    true = np.ones(ROWS, np.int8)
    runs = [Injection.parse("0.5,0", seed).flip(true, 0) for seed in (-1, 0, 1)]
    correlations = np.corrcoef([*runs, *(np.roll(run, 1) for run in runs)])
    assert np.abs(correlations - np.eye(6)).max() < 0.02


@pytest.mark.parametrize(
    ("spec", "lost", "gained"), [("missing:0.5", 0.5, 0), ("extra:0.2", 0, 0.2)]
)
def test_tags_go_missing_or_are_added_at_the_stated_rate(spec, lost, gained):
    true, seen = corrupted(spec)
    assert np.mean(seen[true > 0] == -1) == pytest.approx(lost, rel=0.02)
    assert np.mean(seen[true < 0] == 1) == pytest.approx(gained, rel=0.02)


def test_dirty_labels_get_gaussian_noise_on_half_their_entries():
    true, seen = corrupted("dirty:0.3", labels=400, rows=1000)
    noise = seen - true
    dirty = noise.any(axis=0)
    assert dirty.mean() == pytest.approx(0.3, abs=0.06)
    assert np.mean(noise[:, dirty] != 0) == pytest.approx(0.5, abs=0.01)
    assert noise[noise != 0].mean() == pytest.approx(0, abs=0.03)
    assert noise[noise != 0].std() == pytest.approx(2, abs=0.03)


def test_flips_do_not_depend_on_blocks():
    injection, true = Injection.parse("0.2,0.4", 5), signs(1000).astype(np.int8)
    pieces = [injection.flip(true[start : start + 7], start) for start in range(0, 1000, 7)]
    assert np.array_equal(np.concatenate(pieces), injection.flip(true, 0))


@pytest.mark.parametrize("spec", ["extra:0.4", "missing:0.4", "dirty:0.7"])
def test_a_row_does_not_depend_on_blocks_or_on_labels_that_appear_later(spec):
    injection, known = Injection.parse(spec, 5), 1 + np.arange(200) // 20
    true = np.where(np.arange(10) < known[:, None], signs((200, 10)), -1.0)
    whole = injection.corrupt(true, known, 50)
    for row, labels in enumerate(known):
        alone = injection.corrupt(true[row : row + 1, :labels], known[row : row + 1], 50 + row)
        assert np.array_equal(whole[row, :labels], alone[0])
        assert np.all(whole[row, labels:] == -1)


def test_the_spec_says_whether_the_task_is_multilabel():
    assert Injection.parse("Dirty: 0", 0).multilabel
    assert not Injection.parse("0,0", 0).multilabel


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        *[(spec, "two flip rates") for spec in ("", "0.2", "a,b", "0,0,0", "extra", "odd:0.1")],
        *[(spec, "impossible") for spec in ("0.6,0.4", "-0.1,0", "nan,0")],
        *[(spec, "between 0 and 1") for spec in ("extra:1.5", "dirty:nan")],
    ],
)
def test_a_bad_spec_is_refused_with_the_cause(spec, cause):
    with pytest.raises(ValueError, match=cause):
        Injection.parse(spec, 0)
