"""River on a CSV or JSON Lines file, as its own process. Prints its accuracy on the true labels."""

import json
import sys
from pathlib import Path

from river import forest, linear_model, preprocessing, stream

MODELS = {
    "linear": lambda: preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "softmax": lambda: preprocessing.StandardScaler() | linear_model.SoftmaxRegression(),
    "forest": lambda: forest.ARFClassifier(seed=0),
}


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


def main(path: Path, name: str) -> None:
    model, kind = MODELS[name](), int if name == "softmax" else bool
    hits = count = 0
    for x in events(path):
        seen, true = kind(x.pop("label")), kind(x.pop("true_label"))
        hits, count = hits + (model.predict_one(x) == true), count + 1
        model.learn_one(x, seen)
    print(hits / count)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
