"""The OpenAPI document, generated from the types that validate the requests."""

import inspect
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from reverie import Ingested
from reverie._protocol.ingest import StreamOptions
from reverie._protocol.recall import Ask, Recall
from reverie._protocol.wire import codec, routes
from reverie._protocol.write import Note, Remember
from reverie.server._http import JSON
from reverie.server._ingest import JSON_OPTIONS

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_STATUSES = sorted({codec.status_of(error) for error in codec.CODES.values()})
_BYTES = {"type": "string", "format": "binary"}
#: Routes that also accept a shorter body.
_BODY_TYPES: dict[Any, Any] = {Remember: Note | Remember, Ask: Recall | Ask}
_MONITORING_ROUTES = {
    "health": "The process is running.",
    "ready": "The store answers. Otherwise the status is 503.",
    "metrics": "Prometheus metrics.",
}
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


@cache
def document() -> Json:
    bodies = {name: _BODY_TYPES.get(cls, cls) for name, cls in routes.ROUTES.items()}
    results = {name: codec.result_type(cls) for name, cls in routes.ROUTES.items()}
    schemas, shared = TypeAdapter.json_schemas(
        [(hint, "validation", TypeAdapter(hint)) for hint in dict.fromkeys([*bodies.values(), *results.values()])],
        ref_template=_SCHEMAS + "{model}",
    )
    components = {**shared["$defs"], "Error": codec.ERROR_SCHEMA}
    paths: Json = {}
    for name, cls in routes.ROUTES.items():
        headers = ["Once"] if routes.changes_store(cls) else []
        fields: Json = {"requestBody": {"required": True, **_json_content(schemas[bodies[name], "validation"])}}
        if cls.__doc__:
            fields["description"] = inspect.cleandoc(cls.__doc__)
        operation = _operation(name, schemas[results[name], "validation"], *headers, **fields)
        paths[routes.PREFIX + name] = {"post": operation}
    paths[routes.PREFIX + "whoami"]["get"] = _operation("get_whoami", schemas[results["whoami"], "validation"])
    paths[routes.PREFIX + "ingest"] = {"post": _ingest_operation(components)}
    for name, description in _MONITORING_ROUTES.items():
        responses = {"200": {"description": description}}
        paths[f"/{name}"] = {"get": {"operationId": name, "tags": ["server"], "security": [], "responses": responses}}
    error = _json_content({"$ref": _SCHEMAS + "Error"})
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


def _json_content(schema: Json) -> Json:
    return {"content": {JSON: {"schema": schema}}}


def _operation(name: str, result: Json, *parameters: str, **fields: Any) -> Json:
    """Return the OpenAPI operation of the route `name`. `parameters` are keys of `_PARAMETERS`."""
    errors = {str(status): {"$ref": f"#/components/responses/{status}"} for status in _STATUSES}
    return {
        "operationId": name.replace("/", "_").replace("-", "_"),
        "tags": [name.rpartition("/")[0] or "memory"],
        "parameters": [{"$ref": f"#/components/parameters/{name}"} for name in ("View", *parameters)],
        "responses": {"200": {"description": "The result.", **_json_content(result)}, **errors},
        **fields,
    }


def _ingest_operation(components: Json) -> Json:
    """Return the OpenAPI operation for uploads, and add its result's schemas to `components`."""
    report = TypeAdapter(Ingested).json_schema(ref_template=_SCHEMAS + "{model}")
    components.update(report.pop("$defs"))
    form = {"type": "object", "required": ["file"], "properties": {"file": {"type": "array", "items": _BYTES}}}
    body = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": _BYTES}}
    description = "Store uploaded files. A form may also carry the options as fields. A raw body needs `name`."
    operation = _operation("ingest", report, description=description, requestBody={"required": True, "content": body})
    for name, schema in StreamOptions.model_json_schema()["properties"].items():
        shape = {"schema": schema["anyOf"][0]}
        encoding = {"content": {JSON: shape}} if name in JSON_OPTIONS else shape
        operation["parameters"].append({"name": name, "in": "query", **encoding})
    return operation
