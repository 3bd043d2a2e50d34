import json
import os
import signal
import subprocess
import sys

import pytest

from reverie import Memory

TEXT = "Łódź → склад 📦"
PROGRAM = [sys.executable, "-m", "reverie.cli"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_piped_text_is_read_however_it_was_saved(cli, encoding):
    cli.remember(stdin=f"{TEXT}\r\nsecond line\r\n".encode(encoding))
    assert cli.texts() == [f"{TEXT}\nsecond line"]


@pytest.mark.parametrize(("encoding", "cause"), [("cp1252", "not valid UTF-8"), ("utf-16-le", "UTF-16")])
def test_text_in_an_unmarked_encoding_is_refused_by_name(cli, encoding, cause):
    assert cause in cli.error("remember", stdin="café".encode(encoding))


def test_a_missing_text_does_not_wait_on_a_terminal(cli):
    assert "give the text" in cli.error("remember", typed=b"", status=2)


def test_json_lines_are_stored_with_options_as_defaults(cli):
    lines = b'"One"\r\n\r\n{"text": "Two", "scope": "/own"}\r\n"One"'
    assert cli.ok("remember", "--jsonl", "-", "--scope", "/all", stdin=lines) == "3 notes: 2 added, 1 duplicate\n"
    assert [record["scope"] for record in cli.json("list")] == ["/all", "/own"]


@pytest.mark.parametrize(
    "bad",
    ['{"text": "cut', '{"text": " "}', '{"text": "x", "scop": "/a"}', "7", '{"text": "x", "text": "y"}'],
)
def test_a_bad_line_is_named_and_nothing_is_stored(cli, tmp_path, bad):
    file = tmp_path / "notes.jsonl"
    file.write_text(f'"One"\n\n{bad}\n')
    assert "notes.jsonl, line 3: " in cli.error("remember", "--jsonl", file)
    assert cli.texts() == []


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["recal", "x"], 2, "recall"),
        (["recall", "x", "--limt", "3"], 2, "--limit"),
        (["history"], 2, "ID"),
        (["eval"], 2, "command"),
        (["remember", "x", "--expires", "soon"], 2, "30d"),
        (["remember", "x", "--metadata", "a=1"], 2, "JSON"),
        (["compact", "--dataset", "a"], 2, "whole store"),
        (["remember", "x", "--at", "yesterday"], 1, "ISO 8601"),
        (["remember", "x", "--confidence", "nan"], 1, "confidence"),
        (["remember", "--jsonl", "no\nsuch.jsonl"], 1, "cannot read"),
        (["remember", ""], 1, "blank"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_cause(cli, arguments, status, cause):
    assert cause in cli.error(*arguments, status=status)


def test_a_warning_is_one_line_and_the_write_is_kept(cli, broken_model):
    result = cli("remember", "One", "--embedder", broken_model, "--json")
    assert (result.status, json.loads(result.out)["outcome"]) == (0, "added")
    [line] = result.err.splitlines()
    assert line.startswith("warning: ")


def test_stored_text_is_shown_as_text(cli):
    text = "[red]kiln[/oops] :smile: \x1b[2J \x9b \r \u202e"
    id = cli.remember(text, "--source", text, "--title", text, "--scope", "/[b]x", "--dataset", "[i]d")
    for verb in ("get", id), ("list",), ("recall", "kiln", "--explain"), ("history", id):
        out = cli.ok(*verb, "--dataset", "[i]d")
        assert r"[red]kiln[/oops] :smile: \x1b[2J \x9b \r \u202e" in out
        assert out.replace("\n", "").isprintable()
    assert "[b]x" in cli.ok("tree", "--dataset", "[i]d")
    assert "[i]d" in cli.ok("datasets")
    assert cli.ok("get", id, "--json").replace("\n", "").isprintable()
    assert cli.json("get", id)["text"] == text


def test_a_long_text_is_cut_only_on_a_terminal(cli, monkeypatch):
    id = cli.remember("word " * 200 + "end")
    assert "word end" in cli.ok("list")
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "word end" not in cli.ok("list")
    assert "end" in cli.ok("get", id)


def test_a_narrow_locale_loses_nothing(store):
    def run(*arguments, input=None):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run([*PROGRAM, *arguments], input=input, env=environment, capture_output=True, check=True)

    run("remember", input=TEXT.encode())
    assert json.loads(run("list", "--json").stdout)[0]["text"] == TEXT
    assert rb"\u0141" in run("list").stdout


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes")
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_is_quiet(store, form):
    with Memory(store) as memory:
        memory.remember("One")
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*PROGRAM, "list", *form], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_is_quiet(store):
    with subprocess.Popen(
        [*PROGRAM, "remember"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run that was started in the background passes on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"more than a pipe holds, so the command is reading by now\n" * 20_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    assert (process.returncode, err) == (130, b"")


def test_the_version_is_shown_without_loading_the_engine(store):
    code = "import sys, reverie.cli as c; c.main(['--version']); print({'numpy', 'sqlalchemy'} & set(sys.modules))"
    version, loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert version.startswith("reverie 0.")
    assert loaded == "set()"
