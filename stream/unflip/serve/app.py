"""The HTTP routes. Only those of the review page change anything, and only if it is served."""

import math
import time
import uuid
from collections.abc import Callable
from typing import Generic, TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from unflip.options.serving import Serving
from unflip.options.waiting import parse_seconds
from unflip.runtime.snapshot import Snapshot
from unflip.serve import assets, metrics, review, views
from unflip.serve.contents import is_loopback
from unflip.serve.liveness import Checkup, verdict_at
from unflip.serve.predict import Predict, Predictor
from unflip.serve.review_page import ReviewPage

T = TypeVar("T")

# Plotly styles its charts inline. Scripts may come only from this server's files.
PAGE_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
_FRESH = {"Cache-Control": "no-store"}


def make_app(
    snapshot: Callable[[], Snapshot],
    predict: Predict,
    options: Serving,
    page: ReviewPage | None = None,
) -> Starlette:
    handlers = _Handlers(snapshot, predict, options, page)
    routes = [
        Route("/", _page),
        Route("/static/plotly.js", _plotly),
        Mount("/static", StaticFiles(directory=assets.STATIC)),
        Route("/healthz", _alive),
        Route("/readyz", handlers.ready),
        Route("/metrics", handlers.metrics),
        Route("/api/status", handlers.status),
        Route("/api/dashboard", handlers.dashboard),
        *(Route(f"/api/{name}", handlers.download) for name in review.DOWNLOADS),
        Route("/predict", handlers.predict, methods=["POST"]),
        *(page.routes() if page else ()),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


class _OncePerSnapshot(Generic[T]):
    """Remembers the last rendering, since rendering takes the GIL from the learner."""

    def __init__(self, render: Callable[..., T]) -> None:
        self._render = render
        self._last: tuple[Snapshot, dict[str, bool], T] | None = None

    def __call__(self, snapshot: Snapshot, **how: bool) -> T:
        if self._last is None or self._last[0] is not snapshot or self._last[1] != how:
            self._last = snapshot, how, self._render(snapshot, **how)
        return self._last[2]


class _Handlers:
    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        predict: Predict,
        options: Serving,
        page: ReviewPage | None,
    ) -> None:
        named = _OncePerSnapshot(lambda taken: taken.named(options.name))
        self._snapshot: Callable[[], Snapshot] = lambda: named(snapshot())
        self._options, self._page = options, page
        self._predictor = Predictor(predict)
        self._process = uuid.uuid4().hex  # tells an open page that the job has restarted
        self._figures = _OncePerSnapshot(metrics.render_figures)
        self._status = _OncePerSnapshot(views.status)
        self._page_status = _OncePerSnapshot(views.page_status)

    async def ready(self, _: Request) -> Response:
        health = self._snapshot().health
        if not health.connected:
            return PlainTextResponse("the source is disconnected\n", 503)
        if health.outputs_down:
            return PlainTextResponse(f"an output is down: {', '.join(health.outputs_down)}\n", 503)
        return PlainTextResponse("ready\n")

    async def metrics(self, _: Request) -> Response:
        moment = self._moment()
        requests = self._predictor.registry.collect()
        text = self._figures(moment.snapshot) + metrics.render_scrape(moment, requests)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def status(self, request: Request) -> Response:
        moment = self._moment()
        status = self._status(moment.snapshot, with_contents=self._shows_contents(request))
        return _json(views.to_json({**status, "verdict": views.verdict(verdict_at(moment))}))

    async def dashboard(self, request: Request) -> Response:
        try:
            after = float(request.query_params.get("after", -math.inf))
        except ValueError:
            raise HTTPException(400, "'after' must be a Unix time in seconds.") from None
        moment, with_contents = self._moment(), self._shows_contents(request)
        update = {
            "process": self._process,
            "now": moment.now,
            "verdict": views.verdict(verdict_at(moment)),
            "status": self._page_status(moment.snapshot, with_contents=with_contents, is_live=True),
            "points": views.points_after(moment.snapshot, after),
        }
        return _json(views.to_json(update))

    async def download(self, request: Request) -> Response:
        name = request.url.path.rpartition("/")[2]
        with_contents = self._shows_contents(request)
        text = await run_in_threadpool(
            review.download, name, self._snapshot(), with_contents=with_contents
        )
        headers = {"Content-Disposition": f"attachment; filename={name}", **_FRESH}
        return Response(text, 200, headers, "text/csv")

    async def predict(self, request: Request) -> Response:
        return _json(await self._predictor.answer(request, self._options.name))

    def _moment(self) -> Checkup:
        return Checkup(self._snapshot(), time.time(), parse_seconds(self._options.stale_after))

    def _shows_contents(self, request: Request) -> bool:
        """A request that names another host came through a proxy, or from another site's page."""
        if self._page and self._page.has_secret(request):
            return True
        choice = self._options.show_events
        return choice == "on" or (choice == "auto" and is_loopback(request.url.hostname or ""))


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
    return Response(text, status, _FRESH, "application/json")
