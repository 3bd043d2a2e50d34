"""Reading facts from a text without storing anything."""

from reverie.requests import Caller, Extract
from reverie.runtime import Runtime
from reverie.text.extracting import extract


def extract_facts(runtime: Runtime, caller: Caller, request: Extract) -> list[str]:
    return extract(request.text, said=(request.at or runtime.store.time()).date(), speaker=request.speaker)
