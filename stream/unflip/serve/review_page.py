"""The review page's routes: the only ones that write, and only for a holder of the secret."""

import hmac
import json
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from unflip.evaluation.audits import LEAST_AUDITS
from unflip.report import figures
from unflip.review.context import VECTOR_NOTE
from unflip.review.worklist import Case, ListName, Reply, UnknownEvent, Worklist
from unflip.runtime.snapshot import Snapshot
from unflip.serve import assets, views
from unflip.serve.contents import is_loopback
from unflip.serve.review import similar_rows
from unflip.summary import Row

SECRET_FILE = "review.secret"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_MOST_BODY_BYTES, _LONGEST_NAME = 1 << 16, 60
_DEALT = 3  # cases at a time, so that the next is there at once
_LONGEST_TEXT, _MOST_FIELDS = 20_000, 200
_VECTOR_ITEMS = 16  # numbers in a list, or numbered columns, from which on they are a vector


def stored_secret(folder: Path) -> str:
    """The folder's secret, which is made once, so that a link outlasts a restart."""
    path = folder / SECRET_FILE
    with suppress(FileNotFoundError):
        if secret := path.read_text().strip():
            return secret
    secret = secrets.token_urlsafe(24)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(secret)
    return secret


class ReviewPage:
    """Serves a worklist to those who have the secret, and ask under one of the server's names."""

    def __init__(
        self,
        worklist: Worklist,
        snapshot: Callable[[], Snapshot],
        secret: str,
        listen_host: str,
        other_host: str | None,
    ) -> None:
        self._worklist, self._snapshot, self._secret = worklist, snapshot, secret
        self._is_local = is_loopback(listen_host)
        own = [] if self._is_local else [listen_host, socket.gethostname()]
        self._names = {name.lower() for name in (*own, other_host) if name}

    def link(self, url: str) -> str:
        """The page's address. The secret follows a #, so no request line or log holds it."""
        for everywhere in "//0.0.0.0:", "//[::]:":
            url = url.replace(everywhere, f"//{socket.gethostname()}:")
        return f"{url}/review#{self._secret}"

    def routes(self) -> list[Route]:
        return [
            Route("/review", _page),
            Route("/api/review/status", self._guarded(self._status), methods=["POST"]),
            Route("/api/review/next", self._guarded(self._next), methods=["POST"]),
            Route("/api/review/answer", self._guarded(self._answer), methods=["POST"]),
        ]

    def has_secret(self, request: Request) -> bool:
        given = request.headers.get("authorization", "").encode()
        return hmac.compare_digest(given, f"Bearer {self._secret}".encode())

    def _check(self, request: Request) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            name, comes_from = urlsplit(f"//{host}").hostname or "", urlsplit(origin or "")
        except ValueError:
            raise HTTPException(403, "the host or the origin cannot be read.") from None
        if not (is_loopback(name) or name in self._names or (not self._is_local and _is_ip(name))):
            raise HTTPException(403, f"{name!r} is not this server. Allow it with --review-host.")
        is_own = comes_from.netloc == host or comes_from.hostname in self._names - {name}
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_foreign or (origin is not None and not is_own):
            raise HTTPException(403, "requests from another origin are refused.")
        if not self.has_secret(request):
            raise HTTPException(401, "open the link that unflip printed, with its secret.")

    def _guarded(self, handle: Callable[[str, Row], Row]) -> Callable[[Request], Any]:
        async def route(request: Request) -> Response:
            self._check(request)
            asked = await _body(request)
            reviewer = " ".join(_field(asked, "reviewer", str).split())
            if not 0 < len(reviewer) <= _LONGEST_NAME:
                raise HTTPException(400, f"give a reviewer's name of 1 to {_LONGEST_NAME} letters.")
            result = await run_in_threadpool(handle, reviewer, asked)
            return Response(views.to_json(result), 200, _HEADERS, "application/json")

        return route

    def _status(self, reviewer: str, _: Row) -> Row:
        summary = self._snapshot().summary
        metrics, audits = figures.metrics_of(summary), summary["audits"]
        return {
            **self._worklist.progress(reviewer),
            "task": self._worklist.kind,
            "choices": self._worklist.choices(),
            "headlines": [
                {**it._asdict(), "is_share": metrics[it.metric].is_share}
                for it in figures.headlines(summary, recent=False)
            ],
            "foundation": figures.foundation(summary),
            "audits": audits["used"],
            "least_audits": LEAST_AUDITS,
            "compared": audits["compared"],
            "agreement": audits["agreement"],
        }

    def _next(self, reviewer: str, asked: Row) -> Row:
        """The label and the prediction are not sent, since they would sway the answer."""
        name: Any = _field(asked, "list", str)
        if name not in get_args(ListName):
            raise HTTPException(400, f"there is no list {name!r}.")
        disputes = self._worklist.disputes() if name == "disagreements" else {}
        return {
            "cases": [
                {
                    "key": f"{case.key:x}",
                    "is_audit": case.is_audit,
                    "id": str(row["id"]),
                    **_readable(row["record"]),
                    "similar": similar_rows(self._worklist.similar(case, row)),
                    "answers": list(disputes.get(case, {}).items()),
                }
                for case, row in self._worklist.deal(name, reviewer, _DEALT)
            ]
        }

    def _answer(self, reviewer: str, asked: Row) -> Row:
        labels = asked.get("labels")
        if labels is not None and not all(
            isinstance(it, str) for it in _field(asked, "labels", list)
        ):
            raise HTTPException(400, "'labels' must be a list of names.")
        flags = (asked.get(name) is True for name in ("cannot_tell", "is_new", "settles"))
        try:
            key = int.from_bytes(bytes.fromhex(_field(asked, "key", str).zfill(16))[:8])
            case = Case(key, _field(asked, "is_audit", bool))
            row = self._worklist.answer(Reply(case, reviewer, labels, *flags))
        except UnknownEvent:
            raise HTTPException(410, "the job no longer keeps this event.") from None
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        except OSError as error:
            raise HTTPException(507, f"the answer cannot be saved: {error.strerror}.") from None
        return {"label": row["label"], "prediction": row.get("class", row["prediction"])}


async def _page(_: Request) -> Response:
    return FileResponse(assets.STATIC / "answer.html", headers=_HEADERS)


def _is_ip(name: str) -> bool:
    """Another site's page cannot have an address of this server for its name."""
    try:
        return bool(ip_address(name))
    except ValueError:
        return False


async def _body(request: Request) -> Row:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > _MOST_BODY_BYTES:
            raise HTTPException(413, f"the body is over {_MOST_BODY_BYTES} bytes.")
    with suppress(ValueError, RecursionError):
        if isinstance(asked := json.loads(body), dict):
            return asked
    raise HTTPException(400, "the body must be a JSON object.")


def _field(asked: Row, name: str, kind: type) -> Any:
    if not isinstance(asked.get(name), kind):
        raise HTTPException(400, f"{name!r} must be a {kind.__name__}.")
    return asked[name]


def _readable(record: Row | None) -> Row:
    """An event's texts, longest first, then its other fields. Vectors are only named."""
    fields = {name: it for name, it in (record or {}).items() if it not in (None, "", [])}
    stems: dict[str, list[str]] = {}
    for name, value in fields.items():
        if isinstance(value, int | float):
            stems.setdefault(name.rstrip("0123456789"), []).append(name)
    vectors = [name for name, value in fields.items() if _is_vector(value)]
    for stem, names in stems.items():
        if len(names) > 2 * _VECTOR_ITEMS:
            vectors.append(f"{stem}*")
            fields = {name: it for name, it in fields.items() if name not in set(names)}
    shown = [
        (name.removesuffix("[]"), _as_text(value)[:_LONGEST_TEXT], isinstance(value, str))
        for name, value in fields.items()
        if name not in vectors
    ]
    is_prose = [is_text and (" " in text.strip() or len(text) > 40) for _, text, is_text in shown]
    texts = [it[:2] for it, prose in zip(shown, is_prose, strict=True) if prose]
    others = [it[:2] for it, prose in zip(shown, is_prose, strict=True) if not prose]
    return {
        "texts": sorted(texts, key=lambda it: -len(it[1])),
        "fields": others[:_MOST_FIELDS],
        "left_out": [it.removesuffix("[]") for it in vectors]
        + [it for it, _ in others[_MOST_FIELDS:]],
        "is_kept": record is not None,
    }


def _is_vector(value: Any) -> bool:
    """A long list of numbers, also when it is printed in one cell."""
    if isinstance(value, str):
        if VECTOR_NOTE.fullmatch(value):
            return True
        value = value.strip("[]() ").replace(",", " ").split()
    try:
        return isinstance(value, list) and len(list(map(float, value))) >= _VECTOR_ITEMS
    except (TypeError, ValueError):
        return False


def _as_text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
