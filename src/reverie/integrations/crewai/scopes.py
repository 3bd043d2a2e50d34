"""CrewAI's view of one scope, and the check on what it and the whole memory are asked to erase."""

from collections.abc import Mapping, Sequence
from typing import Any

from crewai.memory.memory_scope import MemoryScope

from reverie import InvalidInput

_SELECTORS = ("scope", "categories", "older_than", "metadata_filter", "record_ids")


def selectors_of(call: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's selectors by name. CrewAI reads None or an empty one as "everything", so those are refused."""
    given = {**dict(zip(_SELECTORS, args, strict=False)), **keywords}
    if empty := [name for name, value in given.items() if not value]:
        raise InvalidInput(
            f"{call}'s selector {empty[0]} is {given[empty[0]]!r}, so nothing was erased; "
            "give it a value, or leave it out"
        )
    if call == "forget" and not given:
        raise InvalidInput("forget needs a selector; to erase all that CrewAI wrote, call reset")
    return given


class CheckedScope(MemoryScope):
    """CrewAI's own passes None on for each selector that was left out, which hides a None that was given."""

    def forget(self, *args: Any, **selectors: Any) -> int:
        given = selectors_of("forget", args, selectors)
        return int(self._require_memory().forget(**given | {"scope": self._scope_path(given.get("scope"))}))

    def reset(self, *args: Any, **selectors: Any) -> None:
        super().reset(**selectors_of("reset", args, selectors))

    def subscope(self, path: str) -> "CheckedScope":
        return CheckedScope(memory=self._memory, root_path=super().subscope(path).root_path)
