"""These tests need CrewAI, and so an environment of their own: run `make test-crewai`."""

import os

import pytest

from reverie import Memory
from reverie.testing import HashEmbedder

# CrewAI reads these as it is imported.
os.environ |= {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture(autouse=True)
def away_from_real_stores(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("REVERIE_") or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    for name in "XDG_DATA_HOME", "CREWAI_STORAGE_DIR":
        monkeypatch.setenv(name, str(tmp_path / "data"))
    monkeypatch.setenv("REVERIE_JUDGE", "on")  # It is off with `HashEmbedder` unless it is asked for.
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.rglob("*.lance")), "CrewAI opened its own store"


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "store.db", embedder=HashEmbedder()) as memory:
        yield memory
