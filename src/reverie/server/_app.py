"""The ASGI application and its routes."""

from difflib import get_close_matches
from functools import partial

from anyio import to_thread
from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from reverie import InvalidInput, Memory, NotFound, ReverieError, StoreError, StoreUnavailable
from reverie._protocol.wire import codec
from reverie._protocol.wire.routes import PREFIX, ROUTES, changes_store
from reverie._types.warnings import collected_warnings
from reverie.server import _explorer
from reverie.server._http import check_nesting, error_response, json_response, read_body, with_idempotency_key
from reverie.server._ingest import upload
from reverie.server._mcp import MCPEndpoint
from reverie.server._middleware import Authenticator, RequestMiddleware, client_error
from reverie.server._openapi import document
from reverie.server._settings import Settings

_ROUTE_NAMES = [*ROUTES, "ingest"]
#: The paths that logs and metrics may name. Any other is a client's own text.
_PATHS = frozenset(
    ["/", "/health", "/ready", "/metrics", "/openapi.json", "/mcp", *(PREFIX + name for name in _ROUTE_NAMES)]
)


def create_app(memory: Memory, settings: Settings | None = None) -> FastAPI:
    """Return a FastAPI app that serves `memory` and never closes it.

    Stored API keys work only if `memory` has no user and is not a view.
    """
    settings = settings or Settings()
    authenticator, registry = Authenticator(memory, settings), CollectorRegistry()
    ProcessCollector(registry=registry)

    async def api(request: Request) -> Response:
        name = request.path_params["name"]
        if name not in _ROUTE_NAMES:
            near = get_close_matches(name[:100], _ROUTE_NAMES, n=1)
            raise NotFound("there is no such route; " + (f"did you mean {near[0]!r}?" if near else "see /openapi.json"))
        allowed = ["GET", "POST"] if name == "whoami" else ["POST"]
        if request.method not in allowed:
            raise HTTPException(405, headers={"Allow": ", ".join(allowed)})
        view = await authenticator.authenticate(request)
        if name == "ingest":
            return await upload(view, request, settings)
        if request.query_params:
            raise InvalidInput("this route takes its options as JSON in the body, and none in the URL")
        body, key = await read_body(request, settings.max_body_bytes), request.headers.get(codec.IDEMPOTENCY_HEADER)
        return await to_thread.run_sync(_execute, view, name, body, key)

    async def health(_: Request) -> Response:
        return json_response(b'{"status":"ok"}')

    def ready(_: Request) -> Response:
        try:
            memory.sessions()
        except StoreError as error:
            raise StoreUnavailable from error
        return json_response(b'{"status":"ready"}')

    async def metrics(request: Request) -> Response:
        await authenticator.authenticate(request)
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.openapi = document  # type: ignore[method-assign]
    app.add_route(PREFIX + "{name:path}", api, ["GET", "POST", "PUT", "PATCH", "DELETE"])
    app.add_route("/mcp", MCPEndpoint(authenticator, settings), ["POST"])  # type: ignore[arg-type]
    app.add_route("/health", health)
    app.add_route("/ready", ready)
    app.add_route("/metrics", metrics)
    app.add_route("/openapi.json", lambda _: json_response(codec.dumps(document())))
    app.add_route("/", _explorer.static_file)
    app.add_route("/ui/sign-in", partial(_explorer.sign_in, settings), ["GET", "POST"])
    app.add_route("/ui/{name:path}", _explorer.static_file)
    app.add_exception_handler(ReverieError, _handle_error)
    app.add_exception_handler(HTTPException, _handle_error)
    if settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=[codec.WARNINGS_HEADER, "Retry-After"],
        )
    app.add_middleware(RequestMiddleware, settings=settings, registry=registry, paths=_PATHS)
    return app


def _execute(memory: Memory, route: str, body: bytes, idempotency_key: str | None) -> Response:
    """Parse `body` as the request of `route`, send it through `memory`, and return the result as JSON."""
    check_nesting(body)
    cls = ROUTES[route]
    request = codec.decode_request(cls, body)
    if idempotency_key is not None and changes_store(cls):
        request = with_idempotency_key(idempotency_key, request)
    with collected_warnings() as warnings:
        result = memory._handle.send(request)
    return json_response(codec.encode_result(cls, result), warnings)


async def _handle_error(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return error_response(client_error(error))
    if error.status_code == 404:
        return error_response(NotFound("there is no such route; see /openapi.json"))
    allowed = (error.headers or {}).get("Allow")
    message = f"this route takes {allowed}, and not {request.method}" if allowed else error.detail
    return error_response(InvalidInput(message), error.status_code, error.headers)
