"""Answering a question or a caller's own prompt from recalled records, with the store's LLM if it has one."""

import json
import re

from reverie._models.llm.protocol import Prompt, UnusableReply
from reverie._models.llm.structured_output import strict
from reverie._models.llm.tasks import ANSWER, system_prompt
from reverie._protocol.agent import Complete
from reverie._protocol.base import Caller
from reverie._protocol.recall import Answer, Ask, Found
from reverie._recall.recall import recall
from reverie._runtime import MeteredLLM, Runtime, warn_fallback
from reverie._text.prompt_context import pack_with_report
from reverie._text.quoting import quote
from reverie._text.redaction.redact import redact
from reverie.errors import ModelError

#: Confidence is a probability, so under this the results lack the answer at least three times in four.
_MIN_CONFIDENCE = 0.25
_NOT_KNOWN = "This is not known: nothing in memory answers it."

_CONTEXT_TOKENS, _REPLY_TOKENS = 2_000, 500
_EXCERPTS = 3
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def answer(runtime: Runtime, caller: Caller, request: Ask) -> Answer:
    """Answer a question from recalled records with the LLM. With no LLM, or if it fails, quote the best excerpts."""
    found = recall(runtime, caller, request.recall)
    if not found or found.confidence < _MIN_CONFIDENCE:
        return Answer(text=_NOT_KNOWN, known=False, citations=[], llm=None, found=found)
    if runtime.llm is None:
        return _answer_with_excerpts(found, "No LLM is set")
    try:
        return _answer_with_llm(runtime.llm, found)
    except ModelError as error:
        warn_fallback(error, "the answer is made of excerpts")
        return _answer_with_excerpts(found, "The LLM gave no usable answer")


def _answer_with_llm(llm: MeteredLLM, found: Found) -> Answer:
    """Ask the LLM to answer from the records `found`. Raise `UnusableReply` if the answer does not cite them."""
    question = redact(found.question)[0]
    # Gaps are the question's own words, so they could spell out a credential.
    gaps = found.gaps if question == found.question else []
    context = pack_with_report(question, found.matches, gaps=gaps, max_tokens=_CONTEXT_TOKENS)
    reply = llm.ask(ANSWER, f"{context.text}\nQuestion:\n{quote(question)}", _REPLY_TOKENS)
    if not reply.known:
        return Answer(text=_NOT_KNOWN, known=False, citations=[], llm=llm.name, found=found)
    shown, inline = {*context.whole, *context.cut}, _ID.findall(reply.answer)
    citations = [id for id in dict.fromkeys([*inline, *(id.strip("[] ") for id in reply.ids)]) if id in shown]
    # An id in the text need not be a citation: a record may mention it.
    if not reply.answer or not citations or any(id not in context.text for id in inline):
        raise UnusableReply("the LLM's answer did not cite the records that it was shown")
    text = " ".join([reply.answer, *(f"[{id}]" for id in citations if id not in inline)])
    return Answer(text=text, known=True, citations=citations, llm=llm.name, found=found)


def _answer_with_excerpts(found: Found, because: str) -> Answer:
    """Return an answer that quotes the best matches, and any other matches that conflict with them."""
    best = found[:_EXCERPTS]
    conflicting = {record.id for match in best for record in match.conflicts}
    best += [match for match in found[_EXCERPTS:] if match.id in conflicting]
    lines = [f"{because}, so these are the best excerpts:"]
    for match in best:
        notes = "".join(f", conflicts with [{record.id}]" for record in match.conflicts)
        notes += ", partly superseded" if match.outdated else ""
        lines += [f"[{match.id}] {match.at:%Y-%m-%d}{notes}", quote(match.excerpt)]
    return Answer(text="\n".join(lines), known=True, citations=[match.id for match in best], llm=None, found=found)


def complete(runtime: Runtime, caller: Caller, request: Complete) -> str:
    """Send a caller's prompt and recalled context to the store's LLM, and return the text of its reply."""
    if runtime.llm is None:
        raise ModelError("no LLM is set; name one with llm= or REVERIE_LLM")
    system = [request.system]
    if request.context:
        system.append(system_prompt("complete"))
    if request.shape:
        system.append(f"Reply with JSON only, in this schema:\n{json.dumps(request.shape, ensure_ascii=False)}")
    schema = (request.shape and strict(request.shape)) or {}
    prompt = Prompt("complete", _joined(*system), _joined(request.context, request.prompt), schema, request.max_tokens)
    reply = runtime.llm.send(prompt)
    if not reply.strip():
        raise UnusableReply("the LLM's reply was empty; a model that reasons first may need more max_tokens")
    return reply


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
