"""Matching the calls that a run's code makes to the calls in its journal."""

import json
import re
import threading
from collections import Counter, defaultdict
from contextvars import ContextVar
from dataclasses import dataclass

from reverie._client.runs import fingerprints
from reverie._types.run_events import REQUESTS, Call, RunHistory
from reverie._types.validation import cleaned
from reverie.errors import ReplayMismatch

#: The asyncio task that made a call. The worker thread that executes the call cannot find that out itself.
task: ContextVar[object] = ContextVar("reverie_task", default=None)

#: JSON's escape for NUL, after any escaped backslashes.
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def _task_or_thread() -> object:
    return task.get() or threading.current_thread()


@dataclass(frozen=True, slots=True)
class CallArguments:
    """The arguments that distinguish a call from other calls of the same name."""

    arguments: object
    #: The arguments hold a credential, so their digest must be a slow one.
    sensitive: bool
    objects: fingerprints.ObjectDigests | None = None


@dataclass(frozen=True, slots=True)
class Invocation:
    """A call that the run's code is making, matched against the journal."""

    kind: str
    name: str
    key: str
    #: A hash of the name and arguments. `key` is this, followed by the number of the occurrence.
    identity: str
    #: The call is from another thread or task than the block's, or is nested in a step, so its order may vary.
    parallel: bool
    #: The key of the step that the call is nested in.
    within: str | None
    #: The journaled call that this one replays. None if the call is new.
    earlier: Call | None


class Replay:
    """Matches a resumed run's calls to its journal: sequential calls by order, and parallel calls by arguments."""

    def __init__(self, id: str, history: RunHistory, leg: int) -> None:
        self._id, self._history, self._leg = id, history, leg
        self._block_task = _task_or_thread()
        own = {key: call for key, call in history.calls.items() if call.first.body["leg"] == leg}
        #: The keys of each identity, and those not yet used, by enclosing step (None for the block itself).
        self._keys: defaultdict[str, list[str]] = defaultdict(list)
        self._unused_keys: defaultdict[str | None, dict[str, list[str]]] = defaultdict(dict)
        self._occurrences: Counter[str] = Counter()
        self._journaled = frozenset(own)
        #: The block's own calls that have not been replayed yet, in order.
        self._remaining = {key: call for key, call in own.items() if not call.parallel}
        self._has_parallel = len(self._remaining) < len(own)
        #: The parallel calls that have not been replayed yet, by enclosing step.
        self._remaining_parallel: defaultdict[str | None, dict[str, Call]] = defaultdict(dict)
        for key, call in own.items():
            self._keys[key.rpartition("-")[0]].append(key)
            if call.parallel:
                self._remaining_parallel[call.first.body.get("within")][key] = call
        self._slow_names = {call.name for key, call in own.items() if key.startswith(fingerprints.SLOW)}
        self._format_1_names = {call.name for call in history.of_kind("step") if "objects" not in call.first.body}
        #: The kinds and names under which another thread or task has made a new call.
        self._added: set[tuple[str, str]] = set()
        #: The journal position up to which the block's own calls have been replayed, and the count of replayed calls.
        self._reached = 0
        self.replayed = 0

    @property
    def caught_up(self) -> bool:
        """Return whether every sequential call in the journal has been replayed."""
        return not self._remaining

    def is_parallel(self, within: str | None) -> bool:
        return within is not None or _task_or_thread() is not self._block_task

    def drop_rest(self) -> list[str]:
        """Discard the sequential calls that have not been replayed yet, and return their journal keys."""
        keys, self._remaining = list(self._remaining), {}
        return keys

    def match(self, kind: str, name: str, compared: CallArguments, within: str | None) -> Invocation:
        """Match a call to the journal, or give it a new key. Raise `ReplayMismatch` if another call was expected."""
        identity, parallel = self._identity(kind, name, compared, within), self.is_parallel(within)
        key = self._key(identity, within, compared.objects if parallel else None)
        earlier = self._history.calls.get(key)
        invocation = Invocation(kind, name, key, identity, parallel, within, earlier)
        expected = next(iter(self._remaining.values()), None)
        is_unordered = earlier.parallel or parallel if earlier else parallel and self._has_parallel
        if expected and expected is not earlier and not is_unordered:
            raise self.mismatch(_describe_mismatch(invocation, expected))
        if earlier:
            if label := _changed_label(compared.objects, earlier, self._history.mutated):
                attribute = label.rstrip(".")
                raise self.mismatch(f"{_describe(invocation)} has other arguments than it had ({attribute} differs)")
            self.replayed += 1
            self._remaining_parallel[within].pop(key, None)
            if self._remaining.pop(key, None):  # The threads that a finished step started will not run again.
                self._reached = ((earlier.outcome == "done" and earlier.closed) or earlier.first).position
        elif parallel and within is None:
            self._added.add((kind, name))
            old = self.unreplayed_candidate(invocation)
            if old and expected and _same_name(invocation, old) and old.first.position < expected.first.position:
                # The block had moved past these parallel calls, so all of them had begun and this one is not new.
                raise self.mismatch(_describe_mismatch(invocation, old))
        return invocation

    def _identity(self, kind: str, name: str, compared: CallArguments, within: str | None) -> str:
        """Return a salted hash of a call's name and arguments, in an older hash format if the journal uses that."""
        parts = [self._history.start["token"], self._leg, within, kind, name, compared.arguments]
        text = json.dumps(parts, sort_keys=True)
        forms = [fingerprints.digest(text, slow=False)]
        if name in self._format_1_names:  # Format 1 replaced NUL and lone surrogates.
            replaced = cleaned(_NUL.sub("\\1\ufffd", json.dumps(parts, ensure_ascii=False)))
            forms.append(fingerprints.digest(json.dumps(json.loads(replaced), sort_keys=True), slow=False))
        if name in self._slow_names:  # What counts as a credential may differ between releases.
            forms.append(fingerprints.digest(text, slow=True))
        known = next((form for form in forms if form in self._keys), None)
        return known or fingerprints.digest(text, slow=compared.sensitive)

    def _key(self, identity: str, within: str | None, objects: fingerprints.ObjectDigests | None) -> str:
        """Return the next unused journal key for the call hash `identity`, skipping calls whose `objects` differ."""
        if identity not in self._unused_keys[within]:
            self._unused_keys[within][identity] = list(self._keys[identity])
        unused, calls = self._unused_keys[within][identity], self._history.calls
        for mutated in ({}, self._history.mutated):
            for key in unused:
                if objects is None or (key in calls and not _changed_label(objects, calls[key], mutated)):
                    unused.remove(key)
                    return key
        while True:
            self._occurrences[identity] += 1
            if (key := f"{identity}-{self._occurrences[identity]}") not in self._journaled:
                self._keys[identity].append(key)
                return key

    def unreplayed_candidate(self, invocation: Invocation) -> Call | None:
        """Return an unreplayed parallel call that `invocation` might repeat with changed arguments, or None.

        A call that is not in the journal is either new or has changed its arguments. It is known to be new only after
        all such candidates have been replayed.
        """
        if invocation.earlier or invocation.kind in REQUESTS:
            return None
        for call in self._remaining_parallel[invocation.within].values():
            is_due = self._is_due(call)
            if _same_name(invocation, call):
                if invocation.parallel or is_due:
                    return call
            elif invocation.parallel and invocation.within is None and is_due and call.kind in ("step", "child"):
                return call
        return None

    def _is_due(self, call: Call) -> bool:
        """Return whether the parallel `call` was journaled between the last replayed sequential call and the next."""
        expected = next(iter(self._remaining.values()), None)
        return self._reached < call.first.position and not (expected and expected.first.position < call.first.position)

    @property
    def expects_parallel_calls(self) -> bool:
        return any(map(self._is_due, self._remaining_parallel[None].values()))

    def unmatched(self, invocation: Invocation, missing: Call) -> ReplayMismatch:
        """Return the error to raise when `invocation` times out waiting for the journaled call `missing` to replay."""
        return self.mismatch(
            f"{_describe(invocation)} is new, while {_describe(missing)} has not been made again, "
            "so it may be that call with other arguments (if it is only queued behind new calls, give the pool more "
            "workers)"
        )

    def displaced(self) -> list[Call]:
        """Return the parallel calls that were not replayed, although new calls with the same name were made."""
        return [call for call in list(self._remaining_parallel[None].values()) if (call.kind, call.name) in self._added]

    def withdraw(self, invocation: Invocation) -> None:
        """Free the key of a call that failed before it was journaled, for the next identical call to use."""
        self._unused_keys[invocation.within].setdefault(invocation.identity, []).insert(0, invocation.key)

    def restart(self, step: str) -> None:
        """Free the keys of the calls nested in `step`, so that a retry of the step replays those calls."""
        self._unused_keys.pop(step, None)

    def mismatch(self, problem: str) -> ReplayMismatch:
        return ReplayMismatch(
            f"the code no longer matches the journal of the run {self._id!r}: {problem}. "
            "Restore the code, or start again under a new id"
        )


def _changed_label(objects: fingerprints.ObjectDigests | None, call: Call, mutated: dict[str, set[str]]) -> str | None:
    """Return the label of an attribute in `objects` that differs from the journaled `call`, or None."""
    stored = call.first.body.get("objects")
    return None if objects is None or stored is None else objects.difference(stored, mutated)


def _same_name(invocation: Invocation, call: Call) -> bool:
    return (invocation.kind, invocation.name) == (call.kind, call.name)


def _describe_mismatch(invocation: Invocation, expected: Call) -> str:
    if _same_name(invocation, expected):
        return f"{_describe(invocation)} has other arguments than it had (what may vary should come from a step)"
    return f"it calls {_describe(invocation)} where the journal has {_describe(expected)}"


def _describe(call: Invocation | Call) -> str:
    return call.kind if call.kind == call.name else f"{call.kind} {call.name!r}"
