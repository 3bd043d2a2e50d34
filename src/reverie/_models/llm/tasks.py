"""The things that an LLM is asked: each has a file in `prompts`, and a shape for its reply."""

from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, OnErrorOmit, model_validator

from reverie._models.llm.protocol import Prompt
from reverie._text.quoting import CLOSE, OPEN, quote

M = TypeVar("M", bound=BaseModel)

#: A model that reasons before it replies counts that as output too.
_REASONING_TOKENS = 1_000

#: JSON can spell characters that no database stores.
Line = Annotated[str, AfterValidator(lambda text: "".join(filter(str.isprintable, " ".join(text.split()))))]


class _Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: object) -> object:
        """A model that is held to no schema writes null for a part that it has nothing for."""
        return {name: own for name, own in value.items() if own is not None} if isinstance(value, dict) else value


class Link(_Shape):
    subject: Line
    subject_type: Line = ""
    predicate: Line
    object: Line
    object_type: Line = ""
    #: Each is "name=value", since a strict schema allows no open object.
    attributes: list[Line] = []


class Linking(_Shape):
    n: int
    #: One that is malformed is left out, and the rest of the reply is used.
    relations: list[OnErrorOmit[Link]] = []


class Links(_Shape):
    records: list[Linking]


class Filing(Linking):
    scope: Line = ""
    categories: list[Line] = []
    importance: float | None = None
    facts: list[Line] = []


class Ruling(_Shape):
    n: int
    verdict: Literal["replace", "both", "unsure"]


class Review(_Shape):
    records: list[Filing]
    pairs: list[Ruling] = []


class Facts(_Shape):
    facts: list[Line]


class Questions(_Shape):
    questions: list[Line]


class Summary(_Shape):
    summary: Line


class Naming(_Shape):
    name: Line
    description: Line


class Notes(_Shape):
    decisions: list[Line] = []
    open_questions: list[Line] = []
    failed: list[Line] = []
    next_action: list[Line] = []
    facts: list[Line]


class Cited(_Shape):
    known: bool
    answer: Line = ""
    ids: list[str] = []


@dataclass(frozen=True)
class Task(Generic[M]):
    name: str
    shape: type[M]

    @cached_property
    def _system(self) -> str:
        return (files(__package__) / "prompts" / f"{self.name}.txt").read_text(encoding="utf-8").strip()

    @cached_property
    def _schema(self) -> dict[str, Any]:
        whole = self.shape.model_json_schema()
        schema: dict[str, Any] = _strict(whole, whole.pop("$defs", {}))
        return schema

    def prompt(self, user: str, reply_tokens: int) -> Prompt:
        return Prompt(self.name, self._system, user, self._schema, reply_tokens + _REASONING_TOKENS)


def _strict(schema: Any, parts: dict[str, Any]) -> Any:
    """For strict modes: every field required and no others. Titles and references only cost tokens."""
    if not isinstance(schema, dict):
        return schema
    schema = parts[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    own = {name: _strict(value, parts) for name, value in schema.items() if name not in ("title", "default")}
    return own | {"required": list(own["properties"]), "additionalProperties": False} if "properties" in own else own


def quoted(*sections: tuple[str, str]) -> str:
    """Headings of ours, each over a text that cannot pass for one."""
    return "\n".join([OPEN, *(f"{heading}\n{quote(text)}" for heading, text in sections), CLOSE])


REVIEW = Task("review", Review)
RELATE = Task("relate", Links)
EXTRACT = Task("extract", Facts)
SPLIT = Task("split", Questions)
SUMMARISE = Task("summarise", Summary)
NAME = Task("name", Naming)
CONDENSE = Task("condense", Notes)
ANSWER = Task("answer", Cited)
