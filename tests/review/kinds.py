"""Text that a rule has labelled, for each kind of label, and a reviewer who knows the truth."""

import json
import random
import re
import signal
import urllib.error
import urllib.request
from contextlib import contextmanager

from tests.logs import without
from tests.processes import started

TOPICS = {
    "billing": ["invoice", "refund", "charged", "receipt"],
    "login": ["password", "locked", "account", "reset"],
    "shipping": ["parcel", "courier", "delayed", "tracking"],
}
FILLER = ["hello", "please", "help", "today", "again", "thanks", "my", "the"]
OPTIONS = {
    "binary": ["--positive", "billing"],
    "classes": ["--task", "multiclass"],
    "tags": [],
}


def tickets(kind, count=900, seed=0) -> list[dict]:
    """The rule knows the first three words of each topic, and falls back on shipping."""
    chance, rows = random.Random(seed), []
    for number in range(1, count + 1):
        topics = sorted(chance.sample(list(TOPICS), chance.randint(1, 2) if kind == "tags" else 1))
        words = [chance.choice(TOPICS[topic]) for topic in topics]
        found = [topic for topic in topics if set(words) & set(TOPICS[topic][:3])]
        if kind == "tags":  # a tagger also forgets some
            found = [topic for topic in found if chance.random() > 0.25]
        words += chance.sample(FILLER, 4)
        chance.shuffle(words)
        seen, true = (found, topics) if kind == "tags" else ((*found, "shipping")[0], topics[0])
        if kind == "binary":
            seen, true = (it if it == "billing" else "other" for it in (seen, true))
        rows.append(
            {"id": f"t{number}", "text": " ".join(words), "label": seen, "true_label": true}
        )
    return rows


def blind(rows, *more) -> list[dict]:
    return [without(row, "true_label", *more) for row in rows]


class Client:
    """One reviewer, as the page speaks for them."""

    def __init__(self, link, name="ana"):
        self.link, self.name = link, name
        self.url, self.secret = link.split("/review#")

    def post(self, route, headers=None, **body) -> tuple[int, dict]:
        headers = {"Authorization": f"Bearer {self.secret}"} if headers is None else headers
        data = json.dumps({"reviewer": self.name, **body}).encode()
        request = urllib.request.Request(f"{self.url}/api/review/{route}", data, headers)
        try:
            with urllib.request.urlopen(request) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code, json.loads(refusal.read())

    def next(self, name="audits") -> dict:
        return self.post("next", list=name)[1]["cases"][0]

    def answer(self, case, label, status=200, **more) -> dict:
        labels = [label] if isinstance(label, str) else label
        asked = {"key": case["key"], "is_audit": case["is_audit"], "labels": labels, **more}
        found, reply = self.post("answer", **asked)
        assert found == status, reply
        return reply

    def answer_truly(self, rows, count, name="audits") -> list[dict]:
        truth, cases = {row["id"]: row["true_label"] for row in rows}, []
        for _ in range(count):
            cases.append(self.next(name))
            self.answer(cases[-1], truth[cases[-1]["id"]])
        return cases


@contextmanager
def reviewing(folder, *command):
    """A process that serves the page, at `.link`. Its `.stop()` gives its summary."""
    with started(folder, *command, "--listen", "127.0.0.1:0", "--json") as process:
        pattern = re.compile(r"(http://\S+/review#\S+)\n")
        process.link = process.wait_for(lambda: pattern.search(process.stderr), "the link")[1]
        process.stop = lambda: json.loads(process.finish(signal.SIGTERM))
        yield process
