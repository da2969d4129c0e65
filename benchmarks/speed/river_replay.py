"""River on a CSV or JSON Lines file, as its own process. Prints its accuracy on the true labels."""

import json
import sys
from pathlib import Path

from river import linear_model, preprocessing, stream


def events(path: Path):
    with path.open() as file:
        if path.suffix == ".jsonl":
            yield from map(json.loads, file)
        else:
            columns = file.readline().strip().split(",")
            file.seek(0)
            yield from (
                x for x, _ in stream.iter_csv(file, converters=dict.fromkeys(columns, float))
            )


def main(path: Path) -> None:
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    hits = count = 0
    for x in events(path):
        seen, true = bool(x.pop("label")), bool(x.pop("true_label"))
        hits, count = hits + (model.predict_one(x) == true), count + 1
        model.learn_one(x, seen)
    print(hits / count)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
