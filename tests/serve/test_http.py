import http.client
import json
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.serve.clients import fetch, fetch_json, samples
from tests.serve.snapshots import binary_summary, snapshot_of
from unflip.options.serving import Serving
from unflip.serve import predict
from unflip.serve.predict import MAX_BODY_BYTES, MAX_EVENTS
from unflip.serve.server import serving
from unflip_records.errors import InputError
from unflip_records.limits import MAX_DEPTH


def nested(levels):
    return '{"x":1,"inner":' * levels + "0" + "}" * levels


def test_status_is_the_summary_plus_health(site):
    status = fetch_json(f"{site.url}/api/status")
    assert status.pop("health")["source"] == "kafka://broker:9092/events"
    assert status.pop("time") == site.snapshot.time
    assert status.pop("verdict")["title"] == "Healthy"
    assert status == binary_summary()


def test_a_new_snapshot_replaces_the_remembered_answers(site):
    for events in (10_000, 12_345):
        site.snapshot = snapshot_of(binary_summary(events=events))
        assert fetch_json(f"{site.url}/api/status")["events"] == events
        assert fetch_json(f"{site.url}/api/dashboard")["status"]["events"] == events
        assert f"unflip_read_events_total {events}.0" in fetch(f"{site.url}/metrics")[1]


@pytest.mark.parametrize("fault", [{"connected": False}, {"outputs_down": ("predictions",)}])
def test_a_job_with_a_source_or_an_output_down_is_alive_but_not_ready(site, fault):
    assert fetch(f"{site.url}/readyz")[0] == 200
    site.snapshot = snapshot_of(binary_summary(), **fault)
    assert fetch(f"{site.url}/readyz")[0] == 503
    assert fetch(f"{site.url}/healthz")[0] == 200


def test_the_dashboard_is_sent_only_the_points_it_lacks(site):
    history = site.snapshot.history
    assert fetch_json(f"{site.url}/api/dashboard")["points"] == history
    assert (
        fetch_json(f"{site.url}/api/dashboard?after={history[2]['time']}")["points"] == history[3:]
    )
    assert fetch(f"{site.url}/api/dashboard?after=noon")[0] == 400


def test_one_event_gets_an_object_and_a_list_gets_a_list(site):
    url, model = f"{site.url}/predict", {"name": None, "events": 9_900}
    yes, no = {"prediction": True, "model": model}, {"prediction": False, "model": model}
    assert fetch_json(url, {"x": 1}) == yes
    assert fetch_json(url, [{"x": 1}]) == [yes]
    assert fetch_json(url, [{"x": -1}, {"x": 1}]) == [no, yes]
    assert fetch_json(url, []) == []


def test_an_answer_names_its_model_and_the_fields_that_it_does_not_know(site):
    with serving("127.0.0.1", 0, lambda: site.snapshot, site.predict, Serving(name="fraud")) as url:
        answer = fetch_json(f"{url}/predict?explain=3", {"x": 1, "prise": 2})
        assert 'unflip_verdict{model="fraud"} 0.0' in fetch(f"{url}/metrics")[1]
    assert answer["model"] == {"name": "fraud", "events": 9_900}
    assert (answer["unknown_fields"], answer["reasons"]) == (["prise"], 3)
    for wanted in ("-1", "many", "101", "9" * 5000):
        assert fetch(f"{site.url}/predict?explain={wanted}", b'{"x": 1}')[0] == 400


def test_requests_are_counted_and_timed(site):
    for body in (b'[{"x": 1}, {"x": 2}]', b'{"y": 1}', b"{"):
        fetch(f"{site.url}/predict", body)
    found = samples(fetch(f"{site.url}/metrics")[1])
    by_status = {key[1]: n for key, n in found.items() if key[0] == "unflip_predict_requests_total"}
    assert by_status == {"200": 1, "400": 1, "413": 0, "422": 1, "503": 0}
    assert found["unflip_predict_events_total",] == 2
    assert found["unflip_predict_latency_seconds_count",] == 3


def test_a_busy_model_and_too_many_bytes_at_once_get_503(site, monkeypatch):
    monkeypatch.setattr(predict, "MAX_HELD_BYTES", 20)
    assert fetch(f"{site.url}/predict", b'{"x": 1}'.ljust(21))[0] == 503
    assert fetch(f"{site.url}/predict", b'{"x": 1}'.ljust(20))[0] == 200

    def busy(events, reasons):
        raise TimeoutError

    site.predict = busy
    assert fetch(f"{site.url}/predict", b'{"x": 1}')[0] == 503


def test_requests_at_the_limits_are_answered(site):
    url = f"{site.url}/predict"
    assert len(fetch_json(url, [{"x": 1}] * MAX_EVENTS)) == MAX_EVENTS
    assert fetch(url, nested(MAX_DEPTH).encode())[0] == 200
    assert fetch(url, b'{"x": 1}'.ljust(MAX_BODY_BYTES))[0] == 200


BAD_REQUESTS = {
    "empty": (b"", 400, "not JSON"),
    "cut short": (b'{"x": ', 400, "not JSON"),
    "not UTF-8": (b'{"x": "\xff"}', 400, "not JSON"),
    "a number": (b"7", 422, "event 1 is not a JSON object"),
    "a list in a list": (b'[{"x": 1}, [2]]', 422, "event 2 is not a JSON object"),
    "refused by the model": (b'[{"x": 1}, {"x": "a"}]', 422, "event 2: x is no number."),
    "no known field": (b'[{"x": 1}, {"y": 2, "z": 3}]', 422, "2 has no field that the model knows"),
    "unknown fields": (b'{"y": 2, "z": 3}', 422, "It has y, z."),
    "no fields": (b"{}", 422, "event 1 has no field"),
    "too many": (json.dumps([{}] * (MAX_EVENTS + 1)).encode(), 413, f"at most {MAX_EVENTS}"),
    "too deep": (nested(MAX_DEPTH + 1).encode(), 422, "event 1 is nested"),
    "too deep to parse": (nested(100_000).encode(), 422, "nested"),
}


@pytest.mark.parametrize(("body", "status", "cause"), BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_a_bad_request_is_told_its_cause(site, body, status, cause):
    answer = fetch(f"{site.url}/predict", body)
    assert answer[0] == status
    assert cause in json.loads(answer[1])["error"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_its_end(site, chunked):
    size = MAX_BODY_BYTES + 1
    connection = http.client.HTTPConnection(urlsplit(site.url).netloc, timeout=60)
    connection.putrequest("POST", "/predict")
    if chunked:
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders(b"%x\r\n%s\r\n" % (size, b" " * size))
    else:
        connection.putheader("Content-Length", str(size))
        connection.endheaders()
    answer = connection.getresponse()
    assert (answer.status, str(MAX_BODY_BYTES) in answer.read().decode()) == (413, True)
    connection.close()


def test_a_prediction_that_waits_for_the_model_holds_up_no_scrape(site):
    entered, released = threading.Event(), threading.Event()

    answer = site.predict

    def waiting(*asked):
        entered.set()
        released.wait()
        return answer(*asked)

    site.predict = waiting
    with ThreadPoolExecutor() as pool:
        prediction = pool.submit(fetch_json, f"{site.url}/predict", {"x": 1})
        try:
            assert entered.wait(60)
            assert fetch(f"{site.url}/metrics")[0] == 200
        finally:
            released.set()
    assert prediction.result()["prediction"] is True


def test_unknown_routes_and_methods_are_refused(site):
    assert fetch(f"{site.url}/nothing")[0] == 404
    assert fetch(f"{site.url}/predict")[0] == 405
    assert fetch(f"{site.url}/metrics", b"{}")[0] == 405


def test_a_port_in_use_is_named_in_the_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = re.escape(f"127.0.0.1:{port}: Address already in use.")
        with pytest.raises(InputError, match=message), serving("127.0.0.1", port, list, list):
            pass


def test_serving_leaves_signals_alone_and_gives_its_port_back():
    handler, port = signal.getsignal(signal.SIGTERM), 0
    for _ in range(2):
        with serving("127.0.0.1", port, list, list) as url:
            assert fetch(f"{url}/healthz")[0] == 200
            assert signal.getsignal(signal.SIGTERM) is handler
            port = urlsplit(url).port
    assert "http" not in [thread.name for thread in threading.enumerate()]
