"""The OpenAPI document, made from the same types that check the requests."""

import inspect
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from reverie import Ingested
from reverie._protocol.ingest import StreamOptions
from reverie._protocol.wire import codec, routes
from reverie._protocol.wire.json_schemas import schemas
from reverie.server._ingest import TEXTS
from reverie.server._routes import JSON

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_STATUSES = sorted({codec.status_of(error) for error in codec.CODES.values()})
_BYTES = {"type": "string", "format": "binary"}
_PARAMETERS = {
    "View": {
        "name": codec.VIEW_HEADER,
        "in": "header",
        "description": "A JSON object of dataset, confined, scope, user, lens and read_only. It only narrows.",
        "schema": {"type": "string"},
    },
    "Once": {
        "name": codec.IDEMPOTENCY_HEADER,
        "in": "header",
        "description": "A write that is sent again with the same value within a day is made once.",
        "schema": {"type": "string", "minLength": 1, "maxLength": 256},
    },
}


def _json(schema: Json) -> Json:
    return {"content": {JSON: {"schema": schema}}}


def _operation(name: str, result: Json, *parameters: str, **more: Any) -> Json:
    refusals = {str(status): {"$ref": f"#/components/responses/{status}"} for status in _STATUSES}
    return {
        "operationId": name.replace("/", "_").replace("-", "_"),
        "tags": [name.rpartition("/")[0] or "memory"],
        "parameters": [{"$ref": f"#/components/parameters/{name}"} for name in ("View", *parameters)],
        "responses": {"200": {"description": "The result.", **_json(result)}, **refusals},
        **more,
    }


def _ingest(components: Json) -> Json:
    report = TypeAdapter(Ingested).json_schema(ref_template=_SCHEMAS + "{model}")
    components.update(report.pop("$defs"))
    form = {"type": "object", "required": ["file"], "properties": {"file": {"type": "array", "items": _BYTES}}}
    body = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": _BYTES}}
    about = "Store uploaded files. A form may also carry the options as fields. A raw body needs `name`."
    operation = _operation("ingest", report, description=about, requestBody={"required": True, "content": body})
    for name, schema in StreamOptions.model_json_schema()["properties"].items():
        shape = {"schema": schema["anyOf"][0]}
        operation["parameters"].append(
            {"name": name, "in": "query", **(shape if name in TEXTS else {"content": {JSON: shape}})}
        )
    return operation


def _probe(name: str, about: str) -> Json:
    return {
        "get": {"operationId": name, "tags": ["server"], "security": [], "responses": {"200": {"description": about}}}
    }


@cache
def document() -> Json:
    known = schemas()
    components = {**known.components, "Error": codec.ERROR_SCHEMA}
    paths: Json = {}
    for name, cls in routes.ROUTES.items():
        once = ["Once"] if routes.changes_store(cls) else []
        about = {"description": inspect.cleandoc(cls.__doc__)} if cls.__doc__ else {}
        body = {"required": True, **_json(known.requests[name])}
        paths[routes.PREFIX + name] = {"post": _operation(name, known.results[name], *once, requestBody=body, **about)}
    paths[routes.PREFIX + "whoami"]["get"] = _operation("get_whoami", known.results["whoami"])
    paths[routes.PREFIX + "ingest"] = {"post": _ingest(components)}
    paths["/health"] = _probe("health", "The process is running.")
    paths["/ready"] = _probe("ready", "The store answers. Otherwise the status is 503.")
    paths["/metrics"] = _probe("metrics", "Prometheus metrics.")
    error = _json({"$ref": _SCHEMAS + "Error"})
    return {
        "openapi": "3.1.0",
        "info": {"title": "Reverie", "version": version("reverie"), "description": "Memory for AI agents."},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "parameters": _PARAMETERS,
            "responses": {str(status): {"description": HTTPStatus(status).phrase, **error} for status in _STATUSES},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
