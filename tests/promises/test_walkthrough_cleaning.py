"""The second walk-through's commands run in its order, and show what it says they show."""

import json
import re
import shlex
import urllib.request
from pathlib import Path

from tests.review.kinds import Client, reviewing
from tests.review.logs import read_queue

PAGE = Path(__file__).parents[2] / "docs/walkthrough-cleaning.md"


def test_rule_labels_become_a_cleaned_data_set_and_a_served_model(cli, tmp_path):
    text, names = PAGE.read_text(), {}
    exec(re.search(r"^```python\n(.*?)^```", text, re.M | re.S)[1], names)
    truth = {str(number): topic for number, topic in names["truth"].items()}
    script = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)).replace("\\\n", "")
    draw, review, clean, train, serve, ask = (shlex.split(it)[1:] for it in script.splitlines())

    first = cli.json(*draw)
    assert (first["basis"], first["audits"]["waiting"]) == (None, 400)
    assert first["metrics"]["observed"]["accuracy"] > 0.98
    with reviewing(tmp_path, *review) as server:
        rows = [{"id": number, "true_label": topic} for number, topic in truth.items()]
        Client(server.link).answer_truly(rows, 400)
        reviewed = server.stop()
    low, high = reviewed["intervals"]["accuracy"]
    assert low < 0.84 < high < 0.93

    assert cli.json(*clean)["intervals"] == reviewed["intervals"]
    cleaned = read_queue("cleaned.csv")
    given, mended = (
        sum(row[column] != truth[row["id"]] for row in cleaned)
        for column in ("topic", "cleaned_label")
    )
    assert mended < given / 2

    cli(*train)
    with reviewing(tmp_path, *serve) as server:
        url = ask[2].replace("http://127.0.0.1:9464", Client(server.link).url)
        with urllib.request.urlopen(url, ask[1].encode()) as response:
            assert json.load(response)["class"] == "billing"
