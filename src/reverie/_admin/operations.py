"""The requests that this part carries out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from reverie._admin import doctor
from reverie._protocol import transfer as m
from reverie._protocol.base import Caller, Request
from reverie._runtime import Runtime
from reverie._store import backup
from reverie._transfer import export, load
from reverie._types.reports import Health


def _is_store_file(runtime: Runtime, caller: Caller, request: m.IsStoreFile) -> bool:
    return backup.is_store_file(runtime.store.backend, Path(request.path))


def _backup(runtime: Runtime, caller: Caller, request: m.Backup) -> int:
    caller.require_store_owner("a backup")
    return backup.copy(runtime.store, Path(request.path), overwrite=request.overwrite)


def _doctor(runtime: Runtime, caller: Caller, request: m.Doctor) -> Health:
    caller.require_store_owner("doctor")
    return doctor.examine(runtime)


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    m.Export: export.export,
    m.Load: load.load,
    m.IsStoreFile: _is_store_file,
    m.Backup: _backup,
    m.Doctor: _doctor,
}
