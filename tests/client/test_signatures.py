"""`help()` and an editor show the real keywords of every public method, and those are the ones that it accepts."""

import dataclasses
import inspect
import re
from pathlib import Path

import jedi
import pytest

import reverie
from reverie import AsyncMemory, InvalidInput, Memory
from reverie._protocol.base import View
from reverie._protocol.recall import Recall
from reverie._protocol.records import Get, List
from reverie._protocol.write import Forget, Note, Update

#: How a program gets an object of each class from `memory`. The async classes are reached in the same way.
REACHED_BY = {
    "Memory": "memory",
    "Session": "memory.session('chat')",
    "Graph": "memory.graph",
    "Access": "memory.access",
    "Keys": "memory.access.keys",
    "Checkpoints": "memory.checkpoints",
    "Jobs": "memory.jobs",
    "Runs": "memory.runs",
    "Run": "memory.run('job')",
}


def methods(class_name):
    members = inspect.getmembers(getattr(reverie, class_name), inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_")}


def parameters(method):
    return list(inspect.signature(method).parameters.values())[1:]


def editor(code):
    """Return Jedi's view of a program, with the cursor at its end."""
    project = jedi.Project(Path(reverie.__file__).parents[1])
    return jedi.Script(f"import reverie\n{code}", project=project, environment=jedi.InterpreterEnvironment())


def test_every_async_class_is_checked():
    assert {name for name in reverie.__all__ if name.startswith("Async")} == {f"Async{name}" for name in REACHED_BY}


@pytest.mark.parametrize("class_name", REACHED_BY)
def test_help_shows_and_describes_every_keyword(class_name):
    asynchronous = methods(f"Async{class_name}")
    assert asynchronous.keys() == methods(class_name).keys()
    for name, method in methods(class_name).items():
        assert parameters(asynchronous[name]) == parameters(method)
        hidden = [one.name for one in parameters(method) if one.kind is one.VAR_KEYWORD]
        assert hidden == (["keywords"] if name == "step" else []), name  # A step passes its other keywords on.
        keywords = {one.name for one in parameters(method) if one.kind is one.KEYWORD_ONLY}
        for docstring in method.__doc__, asynchronous[name].__doc__:
            assert keywords <= set(re.findall(r"\w+", docstring)), name


@pytest.mark.parametrize("prefix", ["", "Async"])
def test_jedi_shows_every_signature(prefix):
    expected = {f"reverie.{prefix}Memory(": Memory.__init__}
    for class_name, path in REACHED_BY.items():
        expected |= {f"{path}.{name}(": method for name, method in methods(class_name).items()}
    # Jedi stops inferring after a fixed amount of work on one program, and a program for each call would be slow.
    for start in range(0, len(expected), 25):
        calls = list(expected)[start : start + 25]
        script = editor(f"memory = reverie.{prefix}Memory()\n" + ")\n".join(calls))
        for line, call in enumerate(calls, start=3):
            found = {tuple(one.name for one in shown.params) for shown in script.get_signatures(line, len(call))}
            assert found == {tuple(one.name for one in parameters(expected[call]))}, call


@pytest.mark.parametrize(
    ("typed", "completion"),
    [
        ("reverie.Memory().remember('text', pin", "pinned="),
        ("reverie.Memory().remember('text').outc", "outcome"),
        ("reverie.AsyncMemory(read_", "read_only="),
        ("await reverie.AsyncMemory().recall('why?', as_", "as_of="),
        ("(await reverie.AsyncMemory().recall('why?')).gap", "gaps"),
        ("await reverie.AsyncMemory().view(user='ana').graph.relate('Ana', subject_t", "subject_type="),
        ("reverie.AsyncMemory().run('job').idem", "idempotency_key"),
    ],
)
def test_jedi_completes_keywords_and_results(typed, completion):
    assert completion in [one.name for one in editor(f"async def main():\n    {typed}").complete()]


def test_help_shows_the_arguments_of_the_async_constructor():
    assert inspect.signature(AsyncMemory) == inspect.signature(Memory)


@pytest.mark.parametrize(
    ("method", "model", "internal"),
    [
        (Memory.remember, Note, set()),
        (Memory.update, Update, set()),
        (Memory.recall, Recall, set()),
        (Memory.answer, Recall, set()),
        (Memory.list, List, {"after"}),
        (Memory.get, Get, set()),
        (Memory.forget, Forget, set()),
        (Memory.view, View, set()),
    ],
)
def test_a_method_has_the_fields_and_defaults_of_its_request(method, model, internal):
    assert {one.name for one in parameters(method)} == set(model.model_fields) - internal
    for one in parameters(method):
        if one.default and one.default is not one.empty:
            assert one.default == model.model_fields[one.name].default


@pytest.mark.parametrize(("method", "source"), [("remember_many", "remember"), ("diagnose", "recall")])
def test_a_method_has_all_the_keywords_that_it_shares(method, source):
    keywords = [one for one in parameters(getattr(Memory, source)) if one.kind is one.KEYWORD_ONLY]
    assert [one for one in keywords if one not in parameters(getattr(Memory, method))] == []


def test_a_wrong_call_is_invalid_input(tmp_path):
    with Memory(tmp_path / "store.db", embedder="hash") as memory:
        with pytest.raises(InvalidInput, match=r"^unknown option 'limt' \(did you mean 'limit'\?\)$"):
            memory.recall("Why?", limt=3)
        with pytest.raises(InvalidInput, match=r"Memory.recall: missing a required argument: 'question'"):
            memory.recall()


@pytest.mark.parametrize("name", [name for name in reverie.__all__ if dataclasses.is_dataclass(getattr(reverie, name))])
def test_help_describes_every_field_of_a_result(name):
    cls = getattr(reverie, name)
    entries = re.findall(r"^ {4}(\w[\w,\s]*): ", inspect.getdoc(cls).partition("Attributes:")[2], re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(entries))) == set(cls.__annotations__)
    properties = {own: value for own, value in vars(cls).items() if isinstance(value, property)}
    assert [own for own, value in properties.items() if not value.__doc__] == []
