import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import unflip
from tests.learners.streams import two_classes
from unflip import SklearnClassifier

pytestmark = pytest.mark.filterwarnings("ignore:X .* feature names")

ONLINE = "an online learner depends on the order of rows, so a weight is no repeat or removal"
CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": ONLINE,
    "check_sample_weight_equivalence_on_sparse_data": ONLINE,
}
FORMS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "sparse": sparse.csr_array,
    "pandas": lambda X: pd.DataFrame(X, columns=list("zyxwvu")),
    "numbered": lambda X: pd.DataFrame(X, columns=range(6, 0, -1)),
    "polars": lambda X: pl.DataFrame(X, schema=list("zyxwvu"), orient="row"),
    "pyarrow": lambda X: pa.table(dict(zip("zyxwvu", X.T, strict=True))),
}


def with_zeros():
    X, y = two_classes(300)
    return np.where(np.abs(X) < 0.4, 0.0, X + 3), y


def test_it_passes_the_estimator_checks_that_apply():
    results = check_estimator(
        SklearnClassifier(), expected_failed_checks=CANNOT_APPLY, on_fail=None, on_skip=None
    )
    failed = {it["check_name"]: it["exception"] for it in results if it["status"] == "failed"}
    assert not failed
    assert {it["check_name"] for it in results if it["status"] == "xfail"} == CANNOT_APPLY.keys()
    check_dataframe_column_names_consistency("SklearnClassifier", SklearnClassifier())


@pytest.mark.parametrize("fitted_on", FORMS)
def test_the_same_values_get_the_same_answers_in_any_form(fitted_on):
    X, y = with_zeros()
    model = SklearnClassifier().fit(FORMS[fitted_on](X), y)
    expected = model.predict_proba(FORMS[fitted_on](X))
    assert model.score(X, y) > 0.8
    for form in FORMS.values():
        assert np.array_equal(model.predict_proba(form(X)), expected)
    with pytest.raises(ValueError, match="X has 5 features"):
        model.predict(X[:, :5])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_text_categories_and_gaps_are_read_alike_in_a_frame_and_in_its_array(kind):
    X, y = two_classes(300)
    city = np.where(y, "Oslo", "Rome").tolist()
    frame = kind({"x": np.where(X[:, 0] > 1, np.nan, X[:, 1]), "city": [None, *city[1:]]})
    model = SklearnClassifier().fit(frame, y)
    assert model.score(frame, y) > 0.98
    assert np.array_equal(model.predict_proba(frame.to_numpy()), model.predict_proba(frame))


def test_classes_keep_scikit_learns_order_and_a_matrix_keeps_their_names():
    X, _ = two_classes(900)
    y = np.array(["cat", "bee", "ant"])[X[:, :3].argmax(axis=1)]
    swapped = {"bee": {"ant": 1}, "ant": {"bee": 1}, "cat": {"cat": 1}}
    seen = np.array([next(iter(swapped[it])) for it in y])
    cased = np.where(y == "bee", "Cat", y)  # which a log would read as "cat"
    for noise, labels, true in ("auto", cased, cased), (swapped, seen, y):
        model = SklearnClassifier(unflip.MultiClassClassifier(noise)).fit(X, labels)
        assert np.mean(model.classes_[model.predict_proba(X).argmax(axis=1)] == true) > 0.9
    assert SklearnClassifier().partial_fit(X[:1], y[:1], y).predict_proba(X).shape == (900, 3)


def test_a_fit_that_is_refused_leaves_no_model():
    X, y = with_zeros()
    model = SklearnClassifier(unflip.AutoClassifier()).fit(X, y)
    with pytest.raises(ValueError, match="3 classes"):
        model.fit(X[:, :2], np.arange(len(y)) % 3)
    with pytest.raises(NotFittedError):
        model.predict(X[:, :2])


@pytest.mark.parametrize(
    "name", ["AutoClassifier", "UnbiasedClassifier", "MultiClassClassifier", "MiniBatchNMLD"]
)
def test_a_model_that_is_mapped_read_only_predicts_and_learns(tmp_path, name):
    (X, y), model = with_zeros(), getattr(unflip, name)()
    y = y[:, None] if name == "MiniBatchNMLD" else y
    model.learn_many(X, y)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    for each in model, loaded:
        each.learn_many(X, y)
    assert np.array_equal(loaded.predict_proba_many(X), model.predict_proba_many(X))
