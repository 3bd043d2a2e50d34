"""Matching the calls that the code makes to those in the journal."""

import json
import re
import threading
from collections import Counter, defaultdict
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from reverie._client.runs import fingerprints
from reverie._types.run_events import REQUESTS, Call, Ledger
from reverie._types.validation import cleaned
from reverie.errors import ReplayMismatch

#: The asyncio task that a call comes from, which the thread that carries it out cannot tell by itself.
task: ContextVar[object] = ContextVar("reverie_task", default=None)

#: JSON's escape for NUL, after any escaped backslashes.
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def strand() -> object:
    return task.get() or threading.current_thread()


@dataclass(frozen=True, slots=True)
class Compared:
    """What tells a call from others of its name."""

    arguments: object
    #: It holds a credential, so its digest must be slow to guess at.
    sensitive: bool
    objects: fingerprints.Objects | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    """A call by the code, and what the journal has of it."""

    kind: str
    name: str
    key: str
    #: The same for all calls with this name and these arguments.
    identity: str
    #: It comes from another thread or task than the block's, or from within a step, so it has no place in the order.
    parallel: bool
    within: str | None
    leg: int
    earlier: Call | None

    def body(self, **details: Any) -> dict[str, Any]:
        return {"name": self.name, "parallel": self.parallel, "within": self.within, "leg": self.leg, **details}


class Replay:
    """The block's own calls must come in the journal's order. Parallel ones are told apart by their arguments."""

    def __init__(self, id: str, ledger: Ledger, leg: int) -> None:
        self._id, self._ledger, self._leg = id, ledger, leg
        self._strand = strand()
        own = {key: call for key, call in ledger.calls.items() if call.first.body["leg"] == leg}
        #: The keys that each identity has, and those that are still to be claimed by the block or within each step.
        self._keys: defaultdict[str, list[str]] = defaultdict(list)
        self._unclaimed: defaultdict[str | None, dict[str, list[str]]] = defaultdict(dict)
        self._numbers: Counter[str] = Counter()
        self._journaled = frozenset(own)
        self._ahead = {key: call for key, call in own.items() if not call.parallel}
        self._was_parallel = len(self._ahead) < len(own)
        #: The parallel calls that have not been made again yet, by the step that they were within.
        self._beside: defaultdict[str | None, dict[str, Call]] = defaultdict(dict)
        for key, call in own.items():
            self._keys[key.rpartition("-")[0]].append(key)
            if call.parallel:
                self._beside[call.first.body.get("within")][key] = call
        self._slow_names = {call.name for key, call in own.items() if key.startswith(fingerprints.SLOW)}
        self._format_1_names = {call.name for call in ledger.of_kind("step") if "objects" not in call.first.body}
        #: The kinds and names under which another thread or task has made a new call.
        self._added: set[tuple[str, str]] = set()
        #: The position up to which the block's own calls have been replayed, and how many calls of any strand have.
        self._reached = 0
        self.replayed = 0

    @property
    def caught_up(self) -> bool:
        return not self._ahead

    def is_parallel(self, within: str | None) -> bool:
        return within is not None or strand() is not self._strand

    def drop_rest(self) -> list[str]:
        """Stop expecting the calls that are still ahead, and return their keys."""
        keys, self._ahead = list(self._ahead), {}
        return keys

    def claim(self, kind: str, name: str, compared: Compared, within: str | None) -> Claim:
        identity, parallel = self._identity(kind, name, compared, within), self.is_parallel(within)
        key = self._key(identity, within, compared.objects if parallel else None)
        earlier = self._ledger.calls.get(key)
        claim = Claim(kind, name, key, identity, parallel, within, self._leg, earlier)
        expected = next(iter(self._ahead.values()), None)
        is_free = earlier.parallel or parallel if earlier else parallel and self._was_parallel
        if expected and expected is not earlier and not is_free:
            raise self.mismatch(_difference(claim, expected))
        if earlier and (attribute := _changed(compared.objects, earlier, self._ledger.mutated)):
            raise self.mismatch(f"{_called(claim)} has other arguments than it had ({attribute.rstrip('.')} differs)")
        if earlier:
            self.replayed += 1
            self._beside[within].pop(key, None)
            if self._ahead.pop(key, None):  # The threads that a finished step started will not run again.
                self._reached = ((earlier.outcome == "done" and earlier.closed) or earlier.first).position
        elif parallel and within is None:
            self._added.add((kind, name))
            old = self.missing(claim)
            if old and expected and _are_namesakes(claim, old) and old.first.position < expected.first.position:
                raise self.mismatch(_difference(claim, old))  # The block had gone on, so every call had begun.
        return claim

    def _identity(self, kind: str, name: str, compared: Compared, within: str | None) -> str:
        """Hash a call, salted with the run's token. One that is in the journal keeps the form that it has there."""
        said = [self._ledger.start["token"], self._leg, within, kind, name, compared.arguments]
        text = json.dumps(said, sort_keys=True)
        forms = [fingerprints.digest(text, slow=False)]
        if name in self._format_1_names:  # That format replaced NUL and lone surrogates.
            replaced = cleaned(_NUL.sub("\\1\ufffd", json.dumps(said, ensure_ascii=False)))
            forms.append(fingerprints.digest(json.dumps(json.loads(replaced), sort_keys=True), slow=False))
        if name in self._slow_names:  # What counts as a credential may differ between releases.
            forms.append(fingerprints.digest(text, slow=True))
        known = next((form for form in forms if form in self._keys), None)
        return known or fingerprints.digest(text, slow=compared.sensitive)

    def _key(self, identity: str, within: str | None, objects: fingerprints.Objects | None) -> str:
        """Take the identity's next key or, given `objects`, the next whose call had objects like these."""
        if identity not in self._unclaimed[within]:
            self._unclaimed[within][identity] = list(self._keys[identity])
        unclaimed, calls = self._unclaimed[within][identity], self._ledger.calls
        for mutated in ({}, self._ledger.mutated):
            for key in unclaimed:
                if objects is None or (key in calls and not _changed(objects, calls[key], mutated)):
                    unclaimed.remove(key)
                    return key
        while True:
            self._numbers[identity] += 1
            if (key := f"{identity}-{self._numbers[identity]}") not in self._journaled:
                self._keys[identity].append(key)
                return key

    def missing(self, claim: Claim) -> Call | None:
        """Return a journaled parallel call that has not been made again, and of which a new call may be a changed form.

        A new call is one that had not begun, or an old one with other arguments. It is known to be the first only when
        the old ones have all been made again.
        """
        if claim.earlier or claim.kind in REQUESTS:
            return None
        for call in self._beside[claim.within].values():
            is_near = self._is_near(call)
            if _are_namesakes(claim, call):
                if claim.parallel or is_near:
                    return call
            elif claim.parallel and claim.within is None and is_near and call.kind in ("step", "child"):
                return call
        return None

    def _is_near(self, call: Call) -> bool:
        """Return whether a parallel call began between the block's last replayed call and its next."""
        expected = next(iter(self._ahead.values()), None)
        return self._reached < call.first.position and not (expected and expected.first.position < call.first.position)

    @property
    def expects_parallel_calls(self) -> bool:
        return any(map(self._is_near, self._beside[None].values()))

    def unmatched(self, claim: Claim, missing: Call) -> ReplayMismatch:
        return self.mismatch(
            f"{_called(claim)} is new, while {_called(missing)} has not been made again, so it may be that call with "
            "other arguments (if it is only queued behind new calls, give the pool more workers)"
        )

    def displaced(self) -> list[Call]:
        """Return the parallel calls that were not made again, though others of their name were made anew."""
        return [call for call in list(self._beside[None].values()) if (call.kind, call.name) in self._added]

    def withdraw(self, claim: Claim) -> None:
        """Take back a call that was refused before it was journaled, so that the next like it has its key."""
        self._unclaimed[claim.within].setdefault(claim.identity, []).insert(0, claim.key)

    def restart(self, step: str) -> None:
        """A step is tried again, so the calls within it are replayed and not made anew."""
        self._unclaimed.pop(step, None)

    def mismatch(self, problem: str) -> ReplayMismatch:
        return ReplayMismatch(
            f"the code no longer matches the journal of the run {self._id!r}: {problem}. "
            "Restore the code, or start again under a new id"
        )


def _changed(objects: fingerprints.Objects | None, call: Call, mutated: dict[str, set[str]]) -> str | None:
    stored = call.first.body.get("objects")
    return None if objects is None or stored is None else objects.difference(stored, mutated)


def _are_namesakes(claim: Claim, call: Call) -> bool:
    return (claim.kind, claim.name) == (call.kind, call.name)


def _difference(claim: Claim, expected: Call) -> str:
    if _are_namesakes(claim, expected):
        return f"{_called(claim)} has other arguments than it had (what may vary should come from a step)"
    return f"it calls {_called(claim)} where the journal has {_called(expected)}"


def _called(call: Claim | Call) -> str:
    return call.kind if call.kind == call.name else f"{call.kind} {call.name!r}"
