from pathlib import Path

import pytest

from reverie._protocol.options import DetailOptions, ForgetOptions, GetOptions, ListOptions, NoteOptions, RecallOptions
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


@pytest.mark.parametrize(
    ("verb", "keywords"),
    [
        ("remember", NoteOptions),
        ("recall", RecallOptions),
        ("get", GetOptions),
        ("list", ListOptions),
        ("update", DetailOptions),
        ("forget", ForgetOptions),
    ],
)
def test_every_keyword_of_the_library_is_an_option(verb, keywords):
    renamed = {"dataset": "datasets", "user": "of_user"}
    wanted = {renamed.get(name, name) for name in keywords.__annotations__}
    assert wanted <= {parameter.name for parameter in COMMANDS[f"reverie {verb}"].params}
