import inspect
from pathlib import Path

import pytest

from reverie import Memory
from reverie.cli.app import build
from reverie.cli.reference import commands, reference

COMMANDS = dict(commands(build()))


def test_the_reference_page_is_up_to_date():
    page = Path(__file__).parents[2] / "docs" / "cli.md"
    assert page.read_text(encoding="utf-8") == reference(), "run: python -m reverie.cli.reference > docs/cli.md"


@pytest.mark.parametrize("path", COMMANDS)
def test_every_command_and_option_is_documented(cli, path):
    assert COMMANDS[path].help
    assert [parameter.name for parameter in COMMANDS[path].params if not parameter.help] == []
    assert "--url" in cli.ok(*path.split()[1:], "--help")


@pytest.mark.parametrize("verb", ["remember", "recall", "get", "list", "update", "forget"])
def test_every_keyword_of_the_library_is_an_option(verb):
    parameters = inspect.signature(getattr(Memory, verb)).parameters.values()
    keywords = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    renamed = {"dataset": "datasets", "user": "of_user"}
    wanted = {renamed.get(name, name) for name in keywords}
    assert wanted <= {parameter.name for parameter in COMMANDS[f"reverie {verb}"].params}
