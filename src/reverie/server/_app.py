"""The ASGI application: which path leads where."""

from difflib import get_close_matches
from functools import partial

from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from reverie import Memory
from reverie._protocol.wire import codec
from reverie._protocol.wire.routes import PREFIX, ROUTES
from reverie.errors import InvalidInput, NotFound, ReverieError, StoreError, StoreUnavailable
from reverie.server import explorer
from reverie.server._ingest import upload
from reverie.server._mcp import ToolCalls
from reverie.server._middleware import Admission, Gate, public
from reverie.server._openapi import document
from reverie.server._routes import carry_out, json_response, refusal
from reverie.server._settings import Settings

_NAMES = [*ROUTES, "ingest"]
_PATHS = frozenset(["/", "/health", "/ready", "/metrics", "/openapi.json", "/mcp", *(PREFIX + name for name in _NAMES)])


def create_app(memory: Memory, settings: Settings | None = None) -> FastAPI:
    """An app that serves this store and never closes it. Stored keys work only on a handle with no user or view."""
    settings = settings or Settings()
    admission, registry = Admission(memory, settings), CollectorRegistry()
    ProcessCollector(registry=registry)

    async def operate(request: Request) -> Response:
        name = request.path_params["name"]
        if name not in _NAMES:
            near = get_close_matches(name[:100], _NAMES, n=1)
            raise NotFound("there is no such route; " + (f"did you mean {near[0]!r}?" if near else "see /openapi.json"))
        allowed = ["GET", "POST"] if name == "whoami" else ["POST"]
        if request.method not in allowed:
            raise HTTPException(405, headers={"Allow": ", ".join(allowed)})
        view = await admission.admit(request)
        if name == "ingest":
            return await upload(view, request, settings)
        if request.query_params:
            raise InvalidInput("this route takes its options as JSON in the body, and none in the URL")
        return await carry_out(ROUTES[name], view, request, settings)

    async def health(_: Request) -> Response:
        return json_response(b'{"status":"ok"}')

    def ready(_: Request) -> Response:
        try:
            memory.sessions()
        except StoreError as error:
            raise StoreUnavailable from error
        return json_response(b'{"status":"ready"}')

    async def metrics(request: Request) -> Response:
        await admission.admit(request)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    # FastAPI's own pages of documentation load their scripts from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.openapi = document  # type: ignore[method-assign]
    app.add_route(PREFIX + "{name:path}", operate, ["GET", "POST", "PUT", "PATCH", "DELETE"])
    app.add_route("/mcp", ToolCalls(admission, settings), ["POST"])  # type: ignore[arg-type]
    app.add_route("/health", health)
    app.add_route("/ready", ready)
    app.add_route("/metrics", metrics)
    app.add_route("/openapi.json", lambda _: json_response(codec.dumps(document())))
    app.add_route("/", explorer.file)
    app.add_route("/ui/sign-in", partial(explorer.sign_in, settings), ["GET", "POST"])
    app.add_route("/ui/{name:path}", explorer.file)
    app.add_exception_handler(ReverieError, _refuse)
    app.add_exception_handler(HTTPException, _refuse)
    if settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=[codec.WARNINGS_HEADER, "Retry-After"],
        )
    app.add_middleware(Gate, settings=settings, registry=registry, paths=_PATHS)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return refusal(public(error))
    if error.status_code == 404:
        return refusal(NotFound("there is no such route; see /openapi.json"))
    allowed = (error.headers or {}).get("Allow")
    message = f"this route takes {allowed}, and not {request.method}" if allowed else error.detail
    return refusal(InvalidInput(message), error.status_code, error.headers)
