"""The requests that this part carries out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from reverie.moving import doctor, exporting, loading
from reverie.reports import Health
from reverie.requests import Caller, Request
from reverie.requests import moving as m
from reverie.runtime import Runtime
from reverie.store import backup


def _is_store_file(runtime: Runtime, caller: Caller, request: m.IsStoreFile) -> bool:
    return backup.is_store_file(runtime.store.backend, Path(request.path))


def _backup(runtime: Runtime, caller: Caller, request: m.Backup) -> int:
    caller.require_store_owner("a backup")
    return backup.copy(runtime.store, Path(request.path), overwrite=request.overwrite)


def _doctor(runtime: Runtime, caller: Caller, request: m.Doctor) -> Health:
    caller.require_store_owner("doctor")
    return doctor.examine(runtime)


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    m.Export: exporting.export,
    m.Load: loading.load,
    m.IsStoreFile: _is_store_file,
    m.Backup: _backup,
    m.Doctor: _doctor,
}
