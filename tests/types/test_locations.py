"""A URL that is not quite right is accepted or refused. It never becomes a file, and its password is never shown."""

import traceback
from pathlib import Path

import pytest

from reverie import InvalidInput, Memory
from reverie.cli import main

PASSWORD = "Heron9" + "wing"
PLACE = f"app:{PASSWORD}@localhost/shop"
REFUSED = [
    f"host=localhost password={PASSWORD} dbname=shop",
    f"Server=localhost;Database=shop;Pwd={PASSWORD}",
    f"jdbc:postgresql://localhost/shop?password={PASSWORD}",
    f"DATABASE_URL=postgres://{PLACE}",
    f"export REVERIE_URL='postgres://{PLACE}'",
    f"postgres:/{PLACE}",
    f"postgres//{PLACE}",
    f"'postgres://{PLACE}",
    f"sqlite:///postgres://{PLACE}",
    f"postgresql+asyncpg://{PLACE}",
    f"//{PLACE}",
    PLACE,
    f'{{"host": "localhost", "password": "{PASSWORD}"}}',
    f"postgresql://localhost/shop;password={PASSWORD}",
    f"postgresql://app%3A{PASSWORD}@localhost/shop",
    f"postgresql://app:{PASSWORD}%zz@localhost/shop",
    f" https://{PLACE}",
    "localhost:5432/shop",
    "sslmode=require",
    "${DATABASE_URL}",
    "%DATABASE_URL%",
    "REVERIE_URL=memory.db",
    "file:memory.db",
    "sqlite:///",
    '"memory.db"',
    '""',
    "memory.db\r",
    "None",
    " ",
]


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REVERIE_EMBEDDER", "hash")
    return tmp_path


def told(error):
    """All that a log could show, suppressed context included."""
    return "".join(traceback.format_exception(error)) + (told(error.__context__) if error.__context__ else "")


@pytest.mark.parametrize("text", REFUSED)
def test_it_is_refused_at_every_interface(text, folder, monkeypatch, capsys):
    monkeypatch.setenv("REVERIE_URL", text)
    for arguments in [text], []:
        with pytest.raises(InvalidInput) as caught:
            Memory(*arguments)
        assert PASSWORD not in told(caught.value)
    assert (main(["remember", "Tea", "--url", text]), main(["list", "--url", text])) == (1, 1)
    assert PASSWORD not in repr(capsys.readouterr())
    assert list(folder.iterdir()) == []


def test_a_url_that_was_made_into_a_path_or_bytes_is_refused(folder):
    url = f"postgresql://{PLACE}"
    for given in Path(url), folder / url, url.encode(), PLACE.encode():
        with pytest.raises(InvalidInput) as caught:
            Memory(given)
        assert PASSWORD not in told(caught.value)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("stray", [["--url", "host=localhost", f"password={PASSWORD}"], [f"postgresql://{PLACE}"]])
def test_a_usage_error_does_not_repeat_a_password(stray, capsys):
    assert main(["stats", *stray]) == 2
    assert PASSWORD not in repr(capsys.readouterr())


def test_spaces_and_quotes_around_a_url_are_dropped(postgres_url, folder):
    for count, form in enumerate([" {}\n", '"{}"', " '{}' "], 1):
        with Memory(form.format(postgres_url)) as memory:
            memory.remember(f"Box {count}", kind="message")
            assert memory.stats().records == count
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("name", ["user:42.db", "tenant=acme/store.db", "ana@example.com.db", "./host=a", "passwords"])
def test_an_odd_name_of_a_file_is_still_one(name, folder):
    Memory(name).close()
    assert (folder / name).is_file()
