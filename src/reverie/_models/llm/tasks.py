"""The built-in LLM tasks. Each has a system prompt in `prompts/`, and a Pydantic model for its reply."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, OnErrorOmit, model_validator

from reverie._models.llm.protocol import Prompt
from reverie._text.quoting import CLOSE_TAG, OPEN_TAG, quote
from reverie._types.claims import Topic

M = TypeVar("M", bound=BaseModel)

#: A model that reasons before it replies counts that as output too.
_REASONING_TOKENS = 1_000

#: One line of printable text. JSON can encode characters that no database stores.
Line = Annotated[str, AfterValidator(lambda text: "".join(filter(str.isprintable, " ".join(text.split()))))]


# A docstring on a reply model would become part of the schema that the LLM is sent.
class _Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: object) -> object:
        """Treat null as a missing field, since an LLM with no enforced schema writes null when it has no value."""
        return {name: own for name, own in value.items() if own is not None} if isinstance(value, dict) else value


class Link(_Shape):
    subject: Line
    subject_type: Line = ""
    predicate: Line
    object: Line
    object_type: Line = ""
    #: Each is "name=value", since a strict schema allows no open object.
    attributes: list[Line] = []


class RecordLinks(_Shape):
    n: int
    #: A relation that is malformed is left out, and the rest of the reply is used.
    relations: list[OnErrorOmit[Link]] = []


class Links(_Shape):
    records: list[RecordLinks]


class Filing(RecordLinks):
    scope: Line = ""
    categories: list[Line] = []
    importance: float | None = None
    facts: list[Line] = []


class Said(_Shape):
    quote: Line
    topic: Topic
    subject: Line = ""
    replaces: list[Line] = []


class Turn(RecordLinks):
    claims: list[OnErrorOmit[Said]] = []


class Turns(_Shape):
    records: list[Turn]


class PairVerdict(_Shape):
    n: int
    verdict: Literal["replace", "both", "unsure"]


class Review(_Shape):
    records: list[Filing]
    pairs: list[PairVerdict] = []


class Facts(_Shape):
    facts: list[Line]


class Questions(_Shape):
    questions: list[Line]


class Summary(_Shape):
    summary: Line


class ProcedureName(_Shape):
    name: Line
    description: Line


class SessionNotes(_Shape):
    decisions: list[Line] = []
    open_questions: list[Line] = []
    failed: list[Line] = []
    next_action: list[Line] = []
    facts: list[Line]


class CitedAnswer(_Shape):
    known: bool
    answer: Line = ""
    ids: list[str] = []


@dataclass(frozen=True)
class Task(Generic[M]):
    """One kind of LLM call: the system prompt `prompts/NAME.txt`, and the model that the reply must fit."""

    name: str
    shape: type[M]

    @cached_property
    def _schema(self) -> dict[str, Any]:
        whole = self.shape.model_json_schema()
        schema: dict[str, Any] = _compact_strict(whole, whole.pop("$defs", {}))
        return schema

    def prompt(self, user: str, reply_tokens: int) -> Prompt:
        return Prompt(self.name, system_prompt(self.name), user, self._schema, reply_tokens + _REASONING_TOKENS)


@cache
def system_prompt(task: str) -> str:
    return (files(__package__) / "prompts" / f"{task}.txt").read_text(encoding="utf-8").strip()


def _compact_strict(schema: Any, parts: dict[str, Any]) -> Any:
    """Convert `schema` for strict JSON mode, inlining the definitions in `parts` and dropping titles and defaults."""
    if not isinstance(schema, dict):
        return schema
    schema = parts[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    own = {name: _compact_strict(value, parts) for name, value in schema.items() if name not in ("title", "default")}
    return own | {"required": list(own["properties"]), "additionalProperties": False} if "properties" in own else own


def quote_sections(*sections: tuple[str, str]) -> str:
    """Format (heading, text) pairs for a prompt. Each text is quoted, so that it cannot be taken for a heading."""
    return "\n".join([OPEN_TAG, *(f"{heading}\n{quote(text)}" for heading, text in sections), CLOSE_TAG])


REVIEW = Task("review", Review)
RELATE = Task("relate", Links)
CHAT = Task("chat", Turns)
EXTRACT = Task("extract", Facts)
SPLIT = Task("split", Questions)
SUMMARISE = Task("summarise", Summary)
NAME = Task("name", ProcedureName)
CONDENSE = Task("condense", SessionNotes)
ANSWER = Task("answer", CitedAnswer)
