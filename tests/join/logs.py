"""Seeded logs in which events and labels come apart in every way."""

import random

from tests.logs import event, label, orders, tagged

OPTIONS = [
    (),
    ("--label-buffer", 7),
    ("--max-wait", 12),
    ("--max-wait", 0),
    ("--delay", 9),
    ("--delay", 4, "--label-buffer", 15),
    ("--unlabelled-as-negative",),
    ("--unlabelled-as-negative", "--max-wait", 20),
    ("--unlabelled-as-negative", "--max-wait", 50, "--label-buffer", 11),
]


def tangled(seed, count=300, *, sets=False, revises=False) -> list[dict]:
    """Labels that are early, late, missing, repeated or inline, and ids that come twice."""
    chance, rows = random.Random(seed), (tagged if sets else orders)(count, seed)
    spread, timed = chance.choice([3, 30, 200]), []
    for row in rows:
        at, luck, id_ = row["id"], chance.random(), row["id"]
        row = {**row, "id": f"e{id_}" if seed % 3 == 0 else id_}
        later = [at + chance.uniform(-spread / 3, spread) for _ in range(3)]
        if luck < 0.15:
            timed.append((at, {**row, "id": None} if luck < 0.03 else row))
        elif luck < 0.2:
            timed.append((at, {**event(row), "id": None}))
        else:
            timed.append((at, {**event(row), "true_label": row["label"]}))
        if chance.random() < 0.8:
            timed.append((later[0], row if chance.random() < 0.1 else label(row)))
        if chance.random() < 0.2:
            again = chance.choice(rows)["label"] if revises else row["label"]
            timed.append((later[1], {**label(row), "label": again}))
        if chance.random() < 0.1:
            other = chance.choice([event(row), {**chance.choice(rows), **label(row)}])
            timed.append((later[2], other))
    return [record for _, record in sorted(timed, key=lambda pair: pair[0])]


def apart(records) -> tuple[list[dict], list[dict]]:
    """As two sources."""
    return [it for it in records if len(it) > 2], [it for it in records if len(it) == 2]
