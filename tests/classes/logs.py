"""Small logs of classes and votes, with known truth."""

import random

CENTRES = {"cat": (2.5, 0), "dog": (-1.25, 2.2), "fox": (-1.25, -2.2)}
CLASSES = list(CENTRES)


def animals(count=600, seed=0, centres=CENTRES) -> list[dict]:
    chance, rows = random.Random(seed), []
    for number in range(1, count + 1):
        true = chance.choice(list(centres))
        x, y = (round(chance.gauss(centre, 1), 3) for centre in centres[true])
        rows.append({"id": number, "x": x, "y": y, "label": true, "true_label": true})
    return rows


def careful(share):
    """A labeller who knows this share of the answers, and guesses the rest."""
    return lambda row, chance: (
        row["true_label"] if chance.random() < share else chance.choice(CLASSES)
    )


def inverting(row, chance):
    return CLASSES[CLASSES.index(row["true_label"]) - 1]


TEAM = {
    "ann": careful(0.9),
    "bo": careful(0.7),
    "cy": careful(0.5),
    "di": careful(0),
    "ed": inverting,
}


def voted(rows, team=TEAM, each=3, seed=0) -> list[dict]:
    chance, found = random.Random(seed + 1), []
    for row in rows:
        names = sorted(chance.sample(list(team), each))
        votes = {name: team[name](row, chance) for name in names}
        found.append({**{key: it for key, it in row.items() if key != "label"}, "votes": votes})
    return found


def long_form(rows) -> list[dict]:
    return [
        {**{key: it for key, it in row.items() if key != "votes"}, "worker": name, "label": vote}
        for row in rows
        for name, vote in row["votes"].items()
    ]


def paired(rows, rate, seed=0) -> list[dict]:
    """A share of the labels moves to the next class."""
    chance, following = (
        random.Random(seed + 1),
        dict(zip(CLASSES, [*CLASSES[1:], CLASSES[0]], strict=True)),
    )
    return [
        {**row, "label": following[row["label"]]} if chance.random() < rate else row for row in rows
    ]


def pair_matrix(rate) -> dict:
    pairs = zip(CLASSES, [*CLASSES[1:], CLASSES[0]], strict=True)
    return {true: {true: 1 - rate, other: rate} for true, other in pairs}
