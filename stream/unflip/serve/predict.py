"""POST /predict: from a request's body to predictions, within limits."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from unflip.engine.scoring import Answer
from unflip.runtime.snapshot import LATENCY_BUCKETS
from unflip.serve.views import to_json
from unflip.wording import listing
from unflip_records.limits import MAX_DEPTH

Event = dict[str, Any]

MAX_BODY_BYTES = 4 * 2**20
MAX_HELD_BYTES = 16 * MAX_BODY_BYTES  # of all the requests under way
MAX_EVENTS = 1000
MAX_REASONS = 100
QUEUE_SECONDS = 5.0
_AT_ONCE = 4  # each thread that parses or scores takes turns from the learner
_MOST_NAMED = 20  # unknown fields of one event
_STATUSES = (200, 400, 413, 422, 503)


# Takes events, and how many reasons to give for each. Raises ValueError for a bad event, and
# TimeoutError if the model stays busy.
Predict = Callable[[list[Event], int], Answer]


class Predictor:
    """Answers requests, and counts and times them in `registry`. It lives on the server's loop."""

    def __init__(self, predict: Predict) -> None:
        self._predict = predict
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._held_bytes = 0
        self.registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "unflip_predict", "registry": self.registry}
        self._requests = Counter("requests", "Requests to /predict.", ["status"], **ours)
        self._events = Counter("events", "Events scored through /predict.", **ours)
        self._seconds = Histogram(
            "latency_seconds", "Time to answer /predict.", buckets=LATENCY_BUCKETS, **ours
        )
        for status in _STATUSES:
            self._requests.labels(status)

    async def answer(self, request: Request, name: str | None) -> str:
        """One prediction for one event, or a list for a list, as JSON."""
        began, status, body = time.perf_counter(), 500, bytearray()
        try:
            reasons = _reasons_wanted(request)
            await self._read(request, body)
            text = await self._score_in_turn(body, reasons, name)
            status = 200
            return text
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        finally:
            self._held_bytes -= len(body)
            self._requests.labels(status).inc()
            self._seconds.observe(time.perf_counter() - began)

    async def _read(self, request: Request, body: bytearray) -> None:
        too_large = HTTPException(
            413, f"the body is over {MAX_BODY_BYTES} bytes. Send fewer events."
        )
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        try:
            async for chunk in request.stream():
                body += chunk
                self._held_bytes += len(chunk)
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
                if self._held_bytes > MAX_HELD_BYTES:
                    raise _busy()
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut short.") from None

    async def _score_in_turn(self, body: bytearray, reasons: int, name: str | None) -> str:
        try:
            await asyncio.wait_for(self._turns.acquire(), QUEUE_SECONDS)
            try:
                return await run_in_threadpool(self._score, body, reasons, name)
            finally:
                self._turns.release()
        except TimeoutError:
            raise _busy() from None

    def _score(self, body: bytearray, reasons: int, name: str | None) -> str:
        content = _parse(body)
        events = content if isinstance(content, list) else [content]
        _check(events)
        try:
            predictions = _signed(self._predict(events, reasons), name) if events else []
            text = to_json(predictions if isinstance(content, list) else predictions[0])
        except ValueError as error:
            raise HTTPException(422, str(error)) from error
        self._events.inc(len(events))
        return text


def _signed(answer: Answer, name: str | None) -> list[dict[str, Any]]:
    """Each prediction with the model that made it, and the fields that are new or missing."""
    model = {"name": name, "events": answer.learned}
    signed = []
    for number, (prediction, known, unknown) in enumerate(
        zip(answer.predictions, answer.known, answer.unknown, strict=True), start=1
    ):
        if not known:
            named = f" It has {listing(unknown, _MOST_NAMED)}." if unknown else ""
            fields = (
                "/api/status lists its fields" if answer.learned else "It has learned nothing yet"
            )
            raise ValueError(f"event {number} has no field that the model knows.{named} {fields}.")
        extra = {"unknown_fields": unknown[:_MOST_NAMED]} if unknown else {}
        if answer.missing and (missing := answer.missing[number - 1]):
            extra["missing_fields"] = missing
        signed.append({**prediction, "model": model, **extra})
    return signed


def _busy() -> HTTPException:
    return HTTPException(503, "the model is busy. Try again.", {"Retry-After": "1"})


def _reasons_wanted(request: Request) -> int:
    wanted = request.query_params.get("explain", "0")
    if not (wanted.isascii() and wanted.isdigit() and len(wanted) < 9) or int(wanted) > MAX_REASONS:
        raise HTTPException(400, f"'explain' must be a whole number, at most {MAX_REASONS}.")
    return int(wanted)


def _parse(body: bytearray) -> Any:
    try:
        return json.loads(body)
    except RecursionError:
        raise HTTPException(422, f"the body is nested over {MAX_DEPTH} levels deep.") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}.") from error


def _check(events: list[Any]) -> None:
    if len(events) > MAX_EVENTS:
        raise HTTPException(413, f"{len(events)} events in one request. Send at most {MAX_EVENTS}.")
    for number, event in enumerate(events, start=1):
        if not isinstance(event, dict):
            raise HTTPException(422, f"event {number} is not a JSON object of fields.")
        if _nests_over(event, MAX_DEPTH):
            raise HTTPException(422, f"event {number} is nested over {MAX_DEPTH} levels deep.")


def _nests_over(value: Event | list[Any], levels: int) -> bool:
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(
        _nests_over(child, levels - 1) for child in children if isinstance(child, (dict, list))
    )
