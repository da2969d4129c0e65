import numpy as np

from unflip.features.encoder import Encoder
from unflip.learners.trees.columns import MOST_COLUMNS, TreeColumns
from unflip.learners.trees.window import ROWS, RowWindow
from unflip_records.objects import from_objects


def matrix_of(events, positive):
    columns, learn = TreeColumns(), np.ones(len(events), bool)
    batch = Encoder().encode(from_objects(events), learn=True)
    return columns, columns.matrix(batch, learn, np.array(positive, bool))


def test_a_category_is_its_share_before_the_event_and_a_late_number_is_missing_until_then():
    events = [{"x": i + 0.5, "colour": "red" if i % 2 else "blue"} for i in range(40)]
    events[-1]["late"] = 7.5
    _, matrix = matrix_of(events, np.arange(40) % 2)
    x, share, code, late = matrix.T
    assert x.tolist() == [event["x"] for event in events]
    assert np.isnan(share[:2]).all()
    assert share[-2] < 0.25 < 0.75 < share[-1]
    assert len(set(code[2::2])) == len(set(code[3::2])) == 1
    assert np.isnan(late[:-1]).all()
    assert late[-1] == 7.5
    _, other = matrix_of(events, [*np.arange(39) % 2, 0])
    assert np.array_equal(matrix, other, equal_nan=True)


def test_columns_past_the_cap_are_counted():
    columns, matrix = matrix_of([{f"x{i}": 0.5 for i in range(MOST_COLUMNS + 9)}], [1])
    assert (matrix.shape[1], columns.left_out) == (MOST_COLUMNS, 9)


def test_the_window_keeps_the_latest_rows_in_order_as_it_widens():
    window, count = RowWindow(notes=1), ROWS + 100
    rows, notes = np.arange(count, dtype=np.float32)[:, None], -np.arange(count)[None] * 1.0
    window.call(rows, notes, np.ones(count, bool))()
    window.call(np.ones((2, 2), np.float32), np.zeros((1, 2)), np.array([False, True]))()
    matrix, [kept] = window.latest()
    assert matrix[:, 0].tolist() == [*range(101, count), 1]
    assert np.array_equal(kept[:-1], -matrix[:-1, 0])
    assert np.isnan(matrix[:-1, 1]).all()
