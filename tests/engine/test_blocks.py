"""Neither the size of the blocks nor the thread that encodes them changes a result."""

import threading

import numpy as np
import pytest

from tests.logs import changed, orders, tagged, write
from tests.reading.contents import blocks, opened
from unflip.engine.intake import MergedBlocks
from unflip.engine.job import Job
from unflip.engine.scoring import predict_events
from unflip.features import encoder
from unflip.options.settings import Settings
from unflip_records.errors import InputError


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def numbers(count):
    """With row numbers, which are left out, and the fields in no sorted order."""
    table = np.random.default_rng(0).standard_normal((count, 3)).round(3).tolist()
    return [
        {"row": n, "z": z, "label": int(z > a), "a": a, "m": m} for n, (z, a, m) in enumerate(table)
    ]


LOGS = {
    "numbers.csv": lambda: numbers(9000),
    "orders.csv": lambda: orders(3000),
    # Past the limits on classes and on labels.
    "many_classes.csv": lambda: [
        {"x": n % 7, "label": f"c{max(n - 20_000, n % 3)}"} for n in range(21_200)
    ],
    "many_tags.jsonl": lambda: [
        {"x": n % 7, "label": [f"t{2 * n}", f"t{2 * n + 1}"]} for n in range(1500)
    ],
    "tags.jsonl": lambda: tagged(1500),
    "classes.csv": lambda: changed(
        orders(3000), label=lambda row: row["city"][: row["id"] // 900 + 1]
    ),
}


def learned(job):
    job.finish_pass()
    state = job.state()
    parts = [state[part] for part in ("encoder", "learner")]
    return [*parts, job.ledger.outcomes], job.summary(solve=False)["metrics"]


def one_by_one(path, size):
    job = Job(Settings())
    with opened(path) as source:
        for block in blocks(source, size):
            job.process(block)
    return job


@pytest.mark.parametrize("name", LOGS)
def test_encoding_ahead_changes_nothing(name):
    path, job = write(name, LOGS[name]()), Job(Settings())
    with opened(path) as source:
        job.process_all(map(MergedBlocks.of, blocks(source, 500)))
    np.testing.assert_equal(learned(job), learned(one_by_one(path, 500)))


def test_a_plain_grid_is_read_as_its_cells_are(monkeypatch):
    path, grids, read_grid = write("numbers.csv", numbers(9000)), [], encoder.read_grid

    def watched(*arguments, **options):
        grids.append(read_grid(*arguments, **options))
        return grids[-1]

    monkeypatch.setattr(encoder, "read_grid", watched)
    (whole, _), (by_cell, _) = learned(one_by_one(path, 3000)), learned(one_by_one(path, 500))
    assert [grid is not None for grid in grids] == [False, True, True]
    np.testing.assert_equal(whole, by_cell)


def test_a_fault_in_the_next_block_does_not_lose_the_one_before():
    def failing(source):
        yield source.read(500)
        yield source.read(500)
        raise InputError("the file is damaged.")

    job = Job(Settings())
    with opened(write("orders.csv", orders(2000))) as source, pytest.raises(InputError):
        job.process_all(map(MergedBlocks.of, failing(source)))
    assert job.ledger.events == job.ledger.outcomes["learned"] == 1000


def test_predicting_meanwhile_changes_nothing():
    rows = changed(orders(6000), city=lambda row: f"{row['city']}{row['id'] // 40}")
    path, job, answers, done = write("orders.csv", rows), Job(Settings()), [], threading.Event()

    def ask():
        while not done.is_set() or not answers:
            answers.extend(predict_events(job, rows[::500]).predictions)
            done.wait(0.001)

    with opened(path) as source:
        job.process(source.read(500))
        job.is_served, asking = True, threading.Thread(target=ask)
        asking.start()
        try:
            job.process_all(map(MergedBlocks.of, blocks(source, 500)))
        finally:
            done.set()
            asking.join()
    assert answers
    assert all(0 <= answer["probability"] <= 1 for answer in answers)
    np.testing.assert_equal(learned(job), learned(one_by_one(path, 500)))
