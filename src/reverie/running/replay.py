"""Matching the calls that the code makes to those in the journal."""

import hashlib
import json
import threading
from collections import Counter, defaultdict
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from reverie.errors import ReplayMismatch
from reverie.ledger import REQUESTS, Call, Ledger

#: The asyncio task that a call comes from, which the thread that carries it out cannot tell by itself.
task: ContextVar[object] = ContextVar("reverie_task", default=None)


def strand() -> object:
    return task.get() or threading.current_thread()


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
        #: For the block, and for each step that has calls within it.
        self._occurrences: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        own = [key for key, call in ledger.calls.items() if call.first.body["leg"] == leg]
        self._ahead = {key: ledger.calls[key] for key in own if not ledger.calls[key].parallel}
        self._was_parallel = len(self._ahead) < len(own)
        #: The calls of other threads and tasks that have not been made again yet, by kind and name.
        self._beside: dict[tuple[str, str], dict[str, Call]] = {}
        for key in own:
            if (call := ledger.calls[key]).parallel and not call.first.body.get("within"):
                self._beside.setdefault((call.kind, call.name), {})[key] = call
        #: The kinds and names under which such a thread or task has made a new call.
        self._added: set[tuple[str, str]] = set()

    @property
    def caught_up(self) -> bool:
        return not self._ahead

    def is_parallel(self, within: str | None) -> bool:
        return within is not None or strand() is not self._strand

    def drop_rest(self) -> list[str]:
        """Stop expecting the calls that are still ahead, and return their keys."""
        keys, self._ahead = list(self._ahead), {}
        return keys

    def claim(self, kind: str, name: str, arguments: object, within: str | None) -> Claim:
        # With the run's token, a key is unique to this run and gives away nothing of the arguments.
        said = json.dumps([self._ledger.start["token"], self._leg, within, kind, name, arguments], sort_keys=True)
        identity = hashlib.blake2b(said.encode(), digest_size=12).hexdigest()
        self._occurrences[within][identity] += 1
        key = f"{identity}-{self._occurrences[within][identity]}"
        parallel = self.is_parallel(within)
        claim = Claim(kind, name, key, identity, parallel, within, self._leg, self._ledger.calls.get(key))
        expected = next(iter(self._ahead.values()), None)
        is_free = claim.earlier.parallel or parallel if claim.earlier else parallel and self._was_parallel
        if expected and expected is not claim.earlier and not is_free:
            raise self.mismatch(_difference(claim, expected))
        if within is None:
            self._check_parallel(claim, expected)
        self._ahead.pop(key, None)
        return claim

    def _check_parallel(self, claim: Claim, expected: Call | None) -> None:
        """A new parallel call is one that had not begun, or an old one that changed. Only what follows tells which."""
        namesakes = self._beside.get((claim.kind, claim.name), {})
        namesakes.pop(claim.key, None)
        if not claim.parallel:
            self.require_none_displaced()
        elif claim.earlier is None:
            went_on = expected and any(call.first.position < expected.first.position for call in namesakes.values())
            if went_on and claim.kind not in REQUESTS:
                raise self.mismatch(_difference(claim, next(iter(namesakes.values()))))
            self._added.add((claim.kind, claim.name))

    def displaced(self) -> list[Call]:
        """The parallel calls that were not made again, though others of their name were made anew."""
        return [call for name in list(self._added) for call in list(self._beside.get(name, {}).values())]

    def require_none_displaced(self) -> None:
        for call in self.displaced():
            if call.kind not in REQUESTS:
                raise self.mismatch(f"{_called(call)} has now been carried out with other arguments than it had")

    def withdraw(self, claim: Claim) -> None:
        """Take back a call that was refused before it was journaled, so that the next like it has its key."""
        counts = self._occurrences[claim.within]
        if claim.key == f"{claim.identity}-{counts[claim.identity]}":
            counts[claim.identity] -= 1

    def restart(self, step: str) -> None:
        """A step is tried again, so the calls within it are replayed and not made anew."""
        self._occurrences.pop(step, None)

    def mismatch(self, problem: str) -> ReplayMismatch:
        return ReplayMismatch(
            f"the code no longer matches the journal of the run {self._id!r}: {problem}. "
            "Restore the code, or start again under a new id"
        )


def _difference(claim: Claim, expected: Call) -> str:
    if (claim.kind, claim.name) == (expected.kind, expected.name):
        return f"{_called(claim)} has other arguments than it had (what may vary should come from a step)"
    return f"it calls {_called(claim)} where the journal has {_called(expected)}"


def _called(call: Claim | Call) -> str:
    return call.kind if call.kind == call.name else f"{call.kind} {call.name!r}"
