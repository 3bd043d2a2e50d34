import inspect
import runpy
from pathlib import Path

import pytest

from reverie import Memory
from reverie.cli.app import build

ROOT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "cli_reference.py"))
COMMANDS = dict(SCRIPT["commands"](build()))


def test_the_reference_page_is_up_to_date():
    page = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    assert page == SCRIPT["reference"](), "run: python scripts/cli_reference.py > docs/cli.md"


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
