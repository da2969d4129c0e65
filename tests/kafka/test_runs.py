"""The real command on a topic."""

import json
import random
import signal
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np

from tests.kafka.credentials import PASSWORD
from tests.processes import assert_same_state, checkpointed, started, summary_of, unflip
from unflip.checkpoint.folder import read_saved
from unflip_connectors.kafka.settings import CLIENTS


def labelled_events(count: int) -> list[bytes]:
    chance = np.random.default_rng(0)
    rows = chance.normal(size=(count, 3)).round(2).tolist()
    return [
        json.dumps({"id": id_, "a": a, "b": b, "label": int(a - b + noise > 0)}).encode()
        for id_, (a, b, noise) in enumerate(rows)
    ]


def lines_in(path) -> int:
    return path.read_bytes().count(b"\n") if path.exists() else 0


def get(url: str) -> tuple[int, str]:
    try:
        with urlopen(url) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def test_twenty_kills_end_in_the_same_model_metrics_and_predictions(mock, tmp_path):
    """The clients take turns. Events come between the runs, so that no run ends before its kill."""
    kills, each = 20, 1000
    events = labelled_events((kills + 1) * each)
    events[1500], events[7000], events[7001] = None, b"{broken", b"\0\0\0\0\1" + events[7001]
    topic, chance = mock.create_topic(), random.Random(0)

    def command(name, client):
        outputs = "--state", tmp_path / name, "--predictions", tmp_path / f"{name}.jsonl"
        limits = "--checkpoint-every", 170, "--max-events", len(events), "--listen", "off"
        return "run", mock.url(topic), *mock.arguments(client), *outputs, *limits

    overtaken = 0  # kills that found output beyond the checkpoint
    for kill in range(kills):
        mock.produce(topic, events[kill * each : (kill + 1) * each], batch_num_messages=130)
        moment = kill * each + chance.randrange(1, each - 2)
        with started(tmp_path, *command("killed", CLIENTS[kill % 2])) as run:
            run.wait_for(lambda moment=moment: lines_in(tmp_path / "killed.jsonl") >= moment)
            time.sleep(chance.uniform(0, 0.01))
        overtaken += lines_in(tmp_path / "killed.jsonl") > checkpointed(tmp_path / "killed")
    mock.produce(topic, events[kills * each :])
    killed, whole = (summary_of(*command(name, CLIENTS[0])) for name in ("killed", "whole"))

    assert overtaken
    assert (killed["events"], killed["learned"]) == (len(events), len(events) - 2)
    assert killed == whole
    assert_same_state(read_saved(tmp_path / "killed")["job"], read_saved(tmp_path / "whole")["job"])
    for output in ["{}.jsonl", "{}/rejects.jsonl"]:
        found, expected = (tmp_path / output.format(name) for name in ("killed", "whole"))
        assert found.read_bytes() == expected.read_bytes()
    found, expected = (summary_of("inspect", tmp_path / name) for name in ("killed", "whole"))
    assert found == expected


def test_four_partitions_and_an_outage_count_each_event_once(mock, client, tmp_path):
    events, topic = labelled_events(8000), mock.create_topic(4)
    mock.produce(topic, events[:4000], batch_num_messages=50)
    predictions = tmp_path / "predictions.jsonl"
    outputs = "--state", tmp_path / "state", "--predictions", predictions, "--json"
    arguments = *mock.arguments(client), *outputs, "--checkpoint-every", 300

    with started(tmp_path, "run", mock.url(topic), *arguments, "--listen", "127.0.0.1:0") as run:
        run.wait_for(lambda: lines_in(predictions))
        assert get(f"{run.url}/readyz")[0] == 200
        with mock.outage():
            run.wait_for(lambda: get(f"{run.url}/readyz")[0] == 503)
            assert "\nunflip_source_up 0" in get(f"{run.url}/metrics")[1]
            assert get(f"{run.url}/healthz")[0] == 200
        mock.produce(topic, events[4000:])
        run.wait_for(lambda: lines_in(predictions) == 8000 and get(f"{run.url}/readyz")[0] == 200)
        assert "\nunflip_source_up 1" in get(f"{run.url}/metrics")[1]
        summary = json.loads(run.finish(signal.SIGTERM))

    ids = [json.loads(line)["id"] for line in predictions.read_text().splitlines()]
    assert sorted(ids) == list(range(8000))
    assert summary["events"] == summary["learned"] == 8000
    assert mock.committed(topic, "unflip") == dict.fromkeys(range(4), 2000)
    assert "reading goes on from the same offsets" in run.stderr
    assert len(run.stderr.splitlines()) < 12  # The library's own complaints are kept out.


def test_a_run_stopped_during_an_outage_keeps_what_it_learned(mock, client, tmp_path):
    topic, predictions = mock.create_topic(), tmp_path / "predictions.jsonl"
    mock.produce(topic, labelled_events(500))
    outputs = "--state", tmp_path / "state", "--predictions", predictions, "--listen", "off"

    with started(tmp_path, "run", mock.url(topic), *mock.arguments(client), *outputs) as run:
        run.wait_for(lambda: lines_in(predictions) == 500)
        mock.down()
        run.finish(signal.SIGTERM)

    assert checkpointed(tmp_path / "state") == 500


def test_output_topics_carry_each_event_s_place(broker, client):
    source, scores, rejects = (broker.create_topic(2) for _ in range(3))
    broker.produce(source, [*labelled_events(100), b"\0\0\0\0\1\x06abc"])
    outputs = "--predictions", broker.url(scores), "--rejects", broker.url(rejects)

    summary_of("replay", broker.url(source), *broker.arguments(client), *outputs)

    found = map(json.loads, broker.values(scores))
    places = sorted((line["id"], line["partition"], line["offset"]) for line in found)
    assert places == [(id_, id_ % 2, id_ // 2) for id_ in range(100)]
    (reject,) = map(json.loads, broker.values(rejects))
    assert (reject["partition"], reject["offset"]) == (0, 50)
    assert "Avro or Protobuf" in reject["detail"]


def test_lost_offsets_stop_a_resume_and_leave_its_checkpoint_whole(broker, tmp_path):
    topic, state = broker.create_topic(), tmp_path / "state"
    broker.produce(topic, labelled_events(300))
    command = "run", broker.url(topic), *broker.arguments(), "--state", state, "--listen", "off"
    unflip(*command, "--max-events", 100)
    before = (state / "checkpoint").read_bytes()
    broker.delete_records(topic, 0, before=150)

    assert "lost offsets 100 to 149" in unflip(*command, status=2).stderr
    assert (state / "checkpoint").read_bytes() == before
    unflip(*command, "--skip-lost-offsets", "--max-events", 250)
    assert broker.committed(topic, "unflip") == {0: 300}


def test_secrets_are_in_no_log_file_or_answer(mock, tmp_path, request):
    topic, state, predictions = mock.create_topic(), tmp_path / "state", tmp_path / "scores.jsonl"
    mock.produce(topic, [*labelled_events(200), b"{broken"])
    gate = request.getfixturevalue("gate")  # only now, as the producer above has no login
    options = [*gate.options(), f"sasl_plain_password={PASSWORD}"]
    command = "run", gate.url(topic), *mock.arguments(), *(f"--kafka-option={o}" for o in options)
    outputs = "--state", state, "--predictions", predictions, "--listen", "127.0.0.1:0"

    with started(tmp_path, *command, *outputs) as run:
        run.wait_for(lambda: lines_in(predictions) == 200)
        shown = [get(run.url + path)[1] for path in ("/", "/metrics", "/api/status", "/readyz")]
        shown += [run.finish(signal.SIGTERM), run.stderr]
    shown.append(unflip("inspect", state, "--json").stdout)
    shown += [path.read_text("latin-1") for path in state.iterdir()]
    assert topic in (state / "checkpoint").read_text("latin-1")  # so its text can be searched
    url = gate.url(topic)
    for wrong in [url.replace("//", f"//me:{PASSWORD}@"), f"{url}?password={PASSWORD}"]:
        refused = unflip("run", wrong, "--state", state, "--listen", "off", status=2)
        shown.append(refused.stdout + refused.stderr)

    assert [text for text in shown if PASSWORD in text] == []
