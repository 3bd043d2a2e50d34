"""A run's state, which is a dict of JSON values, a dataclass or a pydantic model, and its conversion to snapshots."""

import copy
import dataclasses
import json
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from reverie._client.runs import serialise
from reverie._types.state_deltas import Snapshot, json_equal
from reverie._types.validation import UNSTORABLE
from reverie.errors import InvalidInput, ReplayMismatch


class State:
    """The live value of `run.state`. `given` is its initial value, or a class to call with no arguments."""

    def __init__(self, given: object) -> None:
        kind = given if isinstance(given, type) else type(given)
        self._adapter: TypeAdapter[Any] | None = None
        self._kind: type = dict
        if issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind):
            self._kind, self._adapter = kind, _adapter(kind)
        try:
            first = given() if isinstance(given, type) else {} if given is None else given
        except (TypeError, ValidationError) as error:
            raise InvalidInput(f"state: {kind.__name__} needs arguments, so pass an instance ({error})") from None
        self.set(first)
        self.snapshot()
        self.value: Any = copy.deepcopy(first)  # The caller may pass the same object to another run.

    def set(self, value: object) -> None:
        if not isinstance(value, self._kind):
            wanted = self._kind.__name__ if self._adapter else "dict, a dataclass or a pydantic model"
            raise InvalidInput(f"state must be a {wanted}, not {type(value).__name__}")
        self.value = value

    def name_of(self, value: object) -> str | None:
        """Return a path such as "state.chat.log" if `value` is (by identity) the state or a nested field of it."""
        parts, seen = [("state", self.value)], set()
        for name, part in parts:
            if part is value:
                return name
            if id(part) not in seen:
                seen.add(id(part))
                parts += [(f"{name}.{key}", field) for key, field in _fields(part).items()]
        return None

    def snapshot(self) -> Snapshot:
        """Return a JSON copy of the state. Raise `InvalidInput` if it could not be loaded back."""
        if self._adapter is None:
            return dict(serialise.to_exact_json(self.value, "state"))
        snapshot: Snapshot = serialise.to_json(_fields(self.value), "state")
        try:
            self._load(snapshot)  # Otherwise it would only fail on resuming, when it is too late.
        except ValidationError as error:
            raise InvalidInput(_validation_message(error)) from None
        return snapshot

    def _load(self, snapshot: Snapshot) -> Any:
        assert self._adapter is not None
        text = json.dumps(snapshot, ensure_ascii=False)
        if not text.isascii() and UNSTORABLE.search(text):  # Pydantic's JSON parser refuses a lone surrogate.
            return self._adapter.validate_python(copy.deepcopy(snapshot), strict=False, by_name=True)
        return self._adapter.validate_json(text, by_name=True)

    def restore(self, snapshot: Snapshot) -> None:
        """Update the state to match `snapshot`, in place, since the run's code may hold references to its fields."""
        now = self.snapshot()
        differing = [name for name in snapshot if name not in now or not json_equal(now[name], snapshot[name])]
        if self._adapter is None:
            for name in now.keys() - snapshot.keys():
                del self.value[name]
            self.value.update({name: _copy_into(self.value.get(name), snapshot[name]) for name in differing})
        elif differing:
            try:
                loaded = self._load(snapshot)
            except ValidationError as error:
                raise ReplayMismatch(f"the stored {_validation_message(error)}") from None
            is_mutable_model = isinstance(self.value, BaseModel) and not self.value.model_config.get("frozen")
            put = setattr if is_mutable_model else object.__setattr__
            for name in differing:
                if hasattr(loaded, name):
                    put(self.value, name, _copy_into(getattr(self.value, name, None), getattr(loaded, name)))


def _fields(value: object) -> dict[str, Any]:
    """Return the fields of a dict, a dataclass or a pydantic model. Any other value has none."""
    if isinstance(value, BaseModel):
        return {name: getattr(value, name) for name in (*type(value).model_fields, *(value.model_extra or ()))}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value) if isinstance(value, dict) else {}


def _copy_into(old: object, new: object) -> object:
    """Return a copy of `new`, written into `old` if both are lists or both are dicts."""
    new = copy.deepcopy(new)
    if isinstance(old, list) and isinstance(new, list):
        old[:] = new
    elif isinstance(old, dict) and isinstance(new, dict):
        old.clear()
        old.update(new)
    else:
        return new
    return old


def _adapter(kind: type) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(kind)
    except PydanticUserError as error:
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        names = ", ".join(field.name for field in fields if not _has_schema(field.type))
        raise InvalidInput(f"state: the type of {names or 'a field'} cannot be stored as JSON") from error


def _has_schema(annotation: Any) -> bool:
    try:
        TypeAdapter(annotation)
    except PydanticUserError:
        return False
    return True


def _validation_message(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"state.{'.'.join(map(str, first['loc']))} does not fit its type: {first['msg']}"
