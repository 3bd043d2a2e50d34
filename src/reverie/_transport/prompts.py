"""Fetches a profile or a context, and writes its text in the caller's process, where their token counter runs."""

from reverie._protocol.profile import GatherContext, GatherProfile, GetContext, GetProfile
from reverie._text.context_text import pack_context
from reverie._text.profile_text import entry_line, pack_profile
from reverie._text.prompt_context import Count
from reverie._transport import recent_records
from reverie._transport.handle import Handle
from reverie._types.claims import PersonProfile


def profile(handle: Handle, request: GetProfile, count: Count | None) -> PersonProfile:
    found = handle.send(GatherProfile(profile=request))
    packed = pack_profile(found.name, found.entries, found.pending, request.max_tokens, count)
    for entry in *packed.facts, *packed.instructions:
        for copy in entry.text, entry_line(entry):
            _note(handle, entry.sources[0], copy, private=entry.private)
    return packed


def context(handle: Handle, request: GetContext, count: Count | None) -> str:
    found = handle.send(GatherContext(context=request))
    packed = pack_context(request.recall.question, found.name, found.entries, found.evidence, request.max_tokens, count)
    for id, line, private in packed.lines:
        _note(handle, id, line, private=private)
    return packed.text


def _note(handle: Handle, id: str, text: str, *, private: bool) -> None:
    """Note `text` as a part of the record `id`, so that a copy of it in a run is erased with that record."""
    recent_records.note(handle.transport, handle.caller.user, id, text, private=private)
