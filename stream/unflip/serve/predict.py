"""POST /predict: from a request's body to predictions, within limits."""

import json
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from unflip.serve.views import to_json
from unflip_records.limits import MAX_DEPTH

Event = dict[str, Any]
Predict = Callable[[list[Event]], list[dict[str, Any]]]  # raises ValueError for a bad event

MAX_BODY_BYTES = 4 * 2**20
MAX_EVENTS = 1000


async def answer(request: Request, predict: Predict) -> str:
    """One prediction for one event, or a list for a list, as JSON."""
    return await run_in_threadpool(_score, await _read_body(request), predict)


async def _read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"the body is over {MAX_BODY_BYTES} bytes. Send fewer events.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short.") from None
    return bytes(body)


def _score(body: bytes, predict: Predict) -> str:
    content = _parse(body)
    events = content if isinstance(content, list) else [content]
    _check(events)
    try:
        predictions = predict(events) if events else []
        return to_json(predictions if isinstance(content, list) else predictions[0])
    except ValueError as error:
        raise HTTPException(422, str(error)) from error


def _parse(body: bytes) -> Any:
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
