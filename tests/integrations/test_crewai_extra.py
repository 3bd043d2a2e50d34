"""The tests that need CrewAI itself are in with_crewai/."""

import importlib
import sys

import pytest

from reverie import MissingExtra


def test_without_crewai_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "crewai", None)
    with pytest.raises(MissingExtra, match=r"\[crewai\]"):
        importlib.import_module("reverie.integrations.crewai")
