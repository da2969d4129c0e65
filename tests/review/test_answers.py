"""The review page's answers: guarded, durable, and counted once."""

import signal
import urllib.request
from pathlib import Path

import pytest

import unflip
from tests.logs import lines_of, write
from tests.review.kinds import OPTIONS, Client, reviewing, tickets
from tests.review.logs import holds

ROWS = tickets("classes")
CLASSES = OPTIONS["classes"]


def run(*more):
    return "run", "log.jsonl", *CLASSES, "--state", "state", "--listen", "off", *more


def figures(summary):
    return summary["metrics"]["estimated"], summary["intervals"], summary["audits"]["used"]


def test_only_a_holder_of_the_secret_on_this_origin_changes_anything(cli, tmp_path):
    write("log.jsonl", ROWS)
    cli(*run())
    with reviewing(tmp_path, "review", "state") as server:
        client = Client(server.link)
        case, secret = client.next(), {"Authorization": f"Bearer {client.secret}"}
        assert set(case) == {
            "key",
            "is_audit",
            "id",
            "texts",
            "fields",
            "left_out",
            "is_kept",
            "answers",
            "similar",
        }
        assert not case["similar"]  # their labels would sway an audit
        assert ([name for name, _ in case["texts"]], case["fields"]) == (["text"], [])
        for headers, status in [
            ({}, 401),
            ({"Authorization": "Bearer wrong"}, 401),
            (secret | {"Origin": "http://elsewhere.test"}, 403),
            (secret | {"Origin": "http://127.0.0.1:1"}, 403),
            (secret | {"Origin": "null"}, 403),
            (secret | {"Sec-Fetch-Site": "cross-site"}, 403),
            (secret | {"Host": "elsewhere.test", "Origin": "http://elsewhere.test"}, 403),
        ]:
            client.answer(case, "login", status, headers=headers)
            assert client.post("next", headers, list="audits")[0] == status
        assert "The nearest is 'billing'" in client.answer(case, "biling", 422)["error"]
        client.answer(case | {"key": "1"}, "login", 410)
        client.answer(case, [1], 400)
        proxied = urllib.request.Request(f"{client.url}/api/suspects.csv", None, {"Host": "a.test"})
        with urllib.request.urlopen(proxied) as response:
            assert b"record.text" not in response.read()
        assert server.stop()["audits"]["used"] == 0
    assert not Path("state/answers.jsonl").exists()
    assert Path("state/review.secret").stat().st_mode & 0o077 == 0


def test_answers_survive_a_kill_and_a_rollback_and_a_replay_agrees(cli, tmp_path):
    write("log.jsonl", ROWS)
    job = "--keep", 5, "--checkpoint-every", 300, "--audit-rate", 0.1
    cli(*run(*job))
    with reviewing(tmp_path, "review", "state") as server:
        client = Client(server.link)
        first, second, third, *_ = client.answer_truly(ROWS, 60)
        truth = {row["id"]: row["true_label"] for row in ROWS}
        wrong = "login" if truth[first["id"]] != "login" else "billing"
        for label in wrong, truth[first["id"]], truth[first["id"]]:
            client.answer(first, label)
        client.answer(second, None)
        client.answer(third, None, cannot_tell=True)
        client.answer(client.next(), None, cannot_tell=True)
        client.answer_truly(ROWS, 2, "suspects")
        server.finish(signal.SIGKILL, -signal.SIGKILL)
    with Path("state/answers.jsonl").open("a") as log:
        log.write('{"id": "t1", "audit_la')
    resumed = cli.json(*run())
    audits = resumed["audits"]
    assert (audits["used"], audits["corrections"], resumed["basis"]) == (58, 2, "audits")
    assert audits["queued"] == audits["answered"] + audits["waiting"]
    assert holds(resumed)
    assert figures(cli.json(*run())) == figures(resumed)

    Path("log.txt").write_text(Path("state/answers.jsonl").read_text().rpartition("\n")[0] + "\n")
    Path("log.txt").rename("answers.jsonl")
    assert figures(cli.replay("log.jsonl", "answers.jsonl", *CLASSES)) == figures(resumed)
    standing = {line["id"]: line for line in lines_of("answers.jsonl")}.values()
    write("once.jsonl", [line for line in standing if "withdrawn" not in line])
    assert figures(cli.replay("log.jsonl", "once.jsonl", *CLASSES)) == figures(resumed)

    cli("rollback", "state", "--to", 300)
    again = cli.json(*run())["audits"]
    assert (again["used"], again["corrections"], again["unmatched"]) == (58, 2, 0)


def test_a_live_job_takes_answers_from_two_reviewers(cli, tmp_path):
    write("log.jsonl", ROWS)
    command = "run", "log.jsonl", *CLASSES, "--state", "state", "--follow", "--audit-rate", 0.2
    with reviewing(tmp_path, *command, "--review") as server:
        ana, ben = Client(server.link), Client(server.link, "ben")
        server.wait_for(lambda: ana.post("status")[1]["left"]["audits"] > 140)
        assert ana.next()["id"] != ben.next()["id"]
        hers = {case["id"]: case for case in ana.answer_truly(ROWS, 60)}
        his = {case["id"] for case in ben.answer_truly(ROWS, 60)}
        shared = sorted(hers.keys() & his)
        assert 2 <= len(shared) <= 12
        ben.answer(hers[shared[0]], "sales", is_new=True)
        server.wait_for(lambda: ana.post("status")[1]["left"]["disagreements"])
        agreement = pytest.approx(1 - 1 / len(shared))
        server.wait_for(lambda: ana.post("status")[1]["agreement"] == agreement)
        dispute = ana.next("disagreements")
        assert dict(dispute["answers"])["ben"] == "sales"
        ana.answer(dispute, dict(dispute["answers"])["ana"], settles=True)
        audits = server.stop()["audits"]
    assert audits["reviewers"] == {"ana": 60, "ben": 60}
    assert (audits["used"], audits["disputed"]) == (120 - len(shared), 0)


def test_a_page_needs_an_address_and_a_folder(cli):
    write("log.jsonl", ROWS[:50])
    assert "--listen off" in cli.refusal(*run("--review"))
    cli(*run("--save", "model"))
    assert "holds no events" in cli.refusal("review", "model")
    assert "belongs to a run" in cli.refusal("replay", "log.jsonl", "--review-state", "state")
    cli("replay", "log.jsonl", *CLASSES, "--review-state", "handed")
    assert "a replay's" in cli.refusal("run", "log.jsonl", "--state", "handed", "--listen", "off")
    other = write("other.jsonl", ROWS[50:99])
    assert "another source" in cli.refusal("replay", other, *CLASSES, "--review-state", "handed")


def test_an_answer_under_the_wrong_name_for_its_id_is_rejected_and_is_no_event():
    engine = unflip.Engine(id="order")
    engine.process([{"order": n, "x": n % 7, "label": n % 2} for n in range(1, 50)])
    engine.process([{"id": 3, "audit_label": 1}, {"order": 4, "audit_label": 0}])
    summary = engine.summary()
    assert (summary["learned"], summary["rejected"], summary["audits"]["used"]) == (49, 1, 1)
    assert "by 'order'" in summary["recent_rejects"][0]["detail"]
