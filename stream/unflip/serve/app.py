"""The HTTP routes. None of them changes the model, and only /predict reads it."""

import math
import time
import uuid
from collections.abc import Callable
from typing import Generic, TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from unflip.runtime.snapshot import Snapshot
from unflip.serve import assets, metrics, views
from unflip.serve.predict import Predict, answer

T = TypeVar("T")

# Plotly styles its charts inline. Scripts may come only from this server's files.
PAGE_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"


def make_app(snapshot: Callable[[], Snapshot], predict: Predict) -> Starlette:
    handlers = _Handlers(snapshot, predict)
    routes = [
        Route("/", _page),
        Route("/static/plotly.js", _plotly),
        Mount("/static", StaticFiles(directory=assets.STATIC)),
        Route("/healthz", _alive),
        Route("/readyz", handlers.ready),
        Route("/metrics", handlers.metrics),
        Route("/api/status", handlers.status),
        Route("/api/dashboard", handlers.dashboard),
        Route("/predict", handlers.predict, methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


class _OncePerSnapshot(Generic[T]):
    """Remembers the last rendering, since rendering takes the GIL from the learner."""

    def __init__(self, render: Callable[[Snapshot], T]) -> None:
        self._render = render
        self._last: tuple[Snapshot, T] | None = None

    def __call__(self, snapshot: Snapshot) -> T:
        if self._last is None or self._last[0] is not snapshot:
            self._last = snapshot, self._render(snapshot)
        return self._last[1]


class _Handlers:
    def __init__(self, snapshot: Callable[[], Snapshot], predict: Predict) -> None:
        self._snapshot = snapshot
        self._predict = predict
        self._process = uuid.uuid4().hex  # tells an open page that the job has restarted
        self._figures = _OncePerSnapshot(metrics.render_figures)
        self._status = _OncePerSnapshot(lambda taken: views.to_json(views.status(taken)))
        self._page_status = _OncePerSnapshot(views.page_status)

    async def ready(self, _: Request) -> Response:
        if self._snapshot().health.connected:
            return PlainTextResponse("ready\n")
        return PlainTextResponse("the source is disconnected\n", 503)

    async def metrics(self, _: Request) -> Response:
        snapshot = self._snapshot()
        text = self._figures(snapshot) + metrics.render_ages(snapshot, time.time())
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def status(self, _: Request) -> Response:
        return _json(self._status(self._snapshot()))

    async def dashboard(self, request: Request) -> Response:
        try:
            after = float(request.query_params.get("after", -math.inf))
        except ValueError:
            raise HTTPException(400, "'after' must be a Unix time in seconds.") from None
        snapshot = self._snapshot()
        update = {
            "process": self._process,
            "now": time.time(),
            "status": self._page_status(snapshot),
            "points": views.points_after(snapshot, after),
        }
        return _json(views.to_json(update))

    async def predict(self, request: Request) -> Response:
        return _json(await answer(request, self._predict))


async def _page(_: Request) -> Response:
    return FileResponse(assets.PAGE, headers={"Content-Security-Policy": PAGE_POLICY})


async def _plotly(_: Request) -> Response:
    return FileResponse(assets.plotly_script(), headers={"Cache-Control": "max-age=86400"})


async def _alive(_: Request) -> Response:
    return PlainTextResponse("ok\n")


async def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = _json(views.to_json({"error": error.detail}), error.status_code)
    response.headers.update(error.headers or {})
    return response


def _json(text: str, status: int = 200) -> Response:
    return Response(text, status, {"Cache-Control": "no-store"}, "application/json")
