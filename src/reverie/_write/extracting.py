"""Reading facts from a text without storing anything."""

from reverie._asking import fall_back
from reverie._models.llm.tasks import EXTRACT, quoted
from reverie._protocol.base import Caller
from reverie._protocol.write import Extract
from reverie._runtime import Runtime
from reverie._text.facts import extract, without_context
from reverie._text.grounding import supported_facts
from reverie._text.redaction.redact import redact
from reverie._text.tokens import estimate_tokens
from reverie.errors import ModelError

#: One call reads no more than this many characters, so a longer text is left to the rules.
_LONGEST_FOR_AN_LLM = 12_000


def extract_facts(runtime: Runtime, caller: Caller, request: Extract) -> list[str]:
    said, speaker = (request.at or runtime.store.time()).date(), request.speaker
    if runtime.llm and 0 < len(text := without_context(request.text)) <= _LONGEST_FOR_AN_LLM:
        shown = redact(f"{speaker}: {text}" if speaker else text)[0]
        try:
            facts = runtime.llm.ask(EXTRACT, quoted(("Text:", shown)), 2 * estimate_tokens(shown)).facts
            if (supported := supported_facts(facts, text, said=said, speaker=speaker)) or not facts:
                return supported
            raise ModelError("the text supports none of the LLM's facts")
        except ModelError as error:
            fall_back(error, "the facts were extracted by rule")
    return extract(request.text, said=said, speaker=speaker)
