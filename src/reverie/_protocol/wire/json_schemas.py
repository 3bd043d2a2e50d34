"""JSON Schemas of what each route takes and gives, for the OpenAPI document."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaValue

from reverie._protocol.recall import Ask, Recall
from reverie._protocol.wire.codec import result_type
from reverie._protocol.wire.routes import ROUTES
from reverie._protocol.write import Note, Remember

_ALSO_TAKEN: dict[Any, Any] = {Remember: Note | Remember, Ask: Recall | Ask}


@dataclass(frozen=True, slots=True)
class Schemas:
    """`requests` and `results` are by route, and refer to `components` as #/components/schemas/NAME."""

    requests: dict[str, JsonSchemaValue]
    results: dict[str, JsonSchemaValue]
    components: dict[str, JsonSchemaValue]


def schemas() -> Schemas:
    takes = {name: _ALSO_TAKEN.get(cls, cls) for name, cls in ROUTES.items()}
    gives = {name: result_type(cls) for name, cls in ROUTES.items()}
    found, shared = TypeAdapter.json_schemas(
        [(hint, "validation", TypeAdapter(hint)) for hint in dict.fromkeys([*takes.values(), *gives.values()])],
        ref_template="#/components/schemas/{model}",
    )
    return Schemas(
        {name: found[hint, "validation"] for name, hint in takes.items()},
        {name: found[hint, "validation"] for name, hint in gives.items()},
        shared["$defs"],
    )
