import asyncio
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from reverie import AsyncMemory, InvalidInput, Memory, PermissionDenied
from reverie.testing import HashEmbedder

GUIDE = "# Guide\n\n## Install\n\nRun the quillfen installer.\n\n## Ports\n\nThe gateway listens on port 8443.\n"
SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


class Counting(HashEmbedder):
    def __init__(self):
        super().__init__()
        self.texts = []

    def embed(self, texts, *, query=False):
        self.texts += [] if query else texts
        return super().embed(texts, query=query)


@pytest.fixture
def embedder():
    return Counting()


@pytest.fixture
def memory(open_memory, embedder, clock):
    return open_memory(embedder=embedder, clock=clock)


@pytest.fixture
def guide(tmp_path):
    (path := tmp_path / "guide.md").write_text(GUIDE)
    return path


def table(path, count):
    path.write_text("part,bin\n" + "".join(f"part {number},bin {number}\n" for number in range(count)))
    return path


def texts(memory, **options):
    return [record.text for record in memory.list(**options)]


def outcome(report):
    [file] = report.files
    return file.outcome, file.added, file.retired


def chat(*lines):
    return [{"role": ("user", "assistant")[number % 2], "content": line} for number, line in enumerate(lines)]


def test_a_passage_is_recalled_with_its_citation(memory, guide):
    assert outcome(memory.ingest(str(guide), scope="/docs", metadata={"team": "ops"})) == ("added", 2, 0)
    found = memory.recall("Which port does the gateway listen on?")
    best = found[0]
    assert (best.kind, best.source, best.scope, best.metadata["team"]) == ("passage", str(guide), "/docs", "ops")
    assert best.citation.startswith("guide.md, ")
    assert "Ports, line" in best.citation
    assert best.citation in found.context()


def test_an_unchanged_file_is_not_even_read_by_whatever_path(memory, guide, monkeypatch):
    memory.ingest(guide)
    monkeypatch.chdir(guide.parent)
    monkeypatch.setattr("reverie._client.ingest.sync.read", None)
    assert outcome(memory.ingest([f"../{guide.parent.name}/guide.md", "guide.md"])) == ("unchanged", 0, 0)


def test_an_edit_embeds_only_new_text_and_keeps_the_old_for_as_of(memory, guide, embedder, clock):
    memory.ingest(guide)
    before, [install, _] = clock(), memory.list()
    clock.advance(days=1)
    embedder.texts.clear()
    guide.write_text(GUIDE.replace("8443", "9443").replace("## Install", "## About\n\nIt is new.\n\n## Install"))
    assert outcome(memory.ingest(guide)) == ("updated", 2, 1)
    assert len(embedder.texts) == 2
    moved = memory.recall("quillfen installer", method="vectors")[0]
    assert (moved.text, moved.metadata["line"]) == (install.text, install.metadata["line"] + 4)
    assert "8443" not in memory.recall("gateway port").context()
    assert "8443" in memory.recall("gateway port", as_of=before)[0].text
    assert memory.stats().unembedded == 0
    assert memory.doctor().ok


def test_a_shortened_file_loses_its_end_and_an_emptied_one_all(memory, tmp_path):
    memory.ingest(path := table(tmp_path / "parts.csv", 5))
    assert {record.metadata["shape"] for record in memory.list()} == {"row"}
    assert outcome(memory.ingest(table(path, 3))) == ("updated", 0, 2)
    path.write_text("")
    assert outcome(memory.ingest(path)) == ("updated", 0, 3)
    assert outcome(memory.ingest(path)) == ("skipped", 0, 0)
    assert texts(memory) == []


def test_a_file_that_became_unreadable_keeps_its_passages(memory, guide):
    memory.ingest(guide.parent)
    guide.write_bytes(bytes(range(256)) * 8)
    [file] = memory.ingest(guide.parent).files
    assert (file.outcome, file.reason, len(texts(memory))) == ("failed", "binary", 2)


def test_changed_options_take_effect_without_embedding(memory, guide, embedder):
    memory.ingest(guide)
    embedder.texts.clear()
    options = {"scope": "/ops", "categories": ["manual"], "private": True, "at": "2020-01-01"}
    assert outcome(memory.ingest(guide, **options)) == ("updated", 2, 2)
    assert {(r.scope, *r.categories, r.private, r.at.year) for r in memory.list()} == {("/ops", "manual", True, 2020)}
    assert outcome(memory.ingest(guide, **options)) == ("unchanged", 0, 0)
    assert embedder.texts == []


def test_passages_that_have_run_out_are_renewed(memory, guide, clock):
    memory.ingest(guide, expires=timedelta(days=2))
    clock.advance(days=1)
    assert memory.ingest(guide, expires=timedelta(days=2)).counts["unchanged"] == 1
    clock.advance(days=2)
    memory.ingest(guide, expires=timedelta(days=2))
    assert len(texts(memory)) == 2


def test_a_killed_run_resumes_without_embedding_twice(memory, url, children, embedder, tmp_path):
    path = table(tmp_path / "parts.csv", 620)
    script = f"import os; Memory({url!r}, embedder='hash').ingest({str(path)!r}, progress=lambda _: os._exit(0))"
    children.run(script)
    assert len(texts(memory)) == 500
    assert outcome(memory.ingest(path)) == ("updated", 120, 0)
    assert (len(embedder.texts), len(set(texts(memory))), memory.stats().records) == (120, 620, 620)


def test_two_writers_of_one_file_leave_one_copy(open_memory, guide):
    both = threading.Barrier(2, timeout=60)

    class Meeting(HashEmbedder):
        def embed(self, texts, *, query=False):
            both.wait()
            return super().embed(texts, query=query)

    handles = [open_memory(embedder=Meeting()) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda handle: handle.ingest(guide), handles))
    assert sorted(report.files[0].added for report in reports) == [0, 2]
    assert handles[0].stats().records == 2


def test_a_broken_line_is_reported_by_number_every_time(memory, tmp_path):
    (path := tmp_path / "log.jsonl").write_text('{"event": "start"}\n{"event": \n{"event": "stop"}\n')
    for expected in "added", "unchanged":
        report = memory.ingest(path)
        [file] = report.files
        assert (report.ok, file.outcome, file.passages, file.flaws[0].where) == (False, expected, 2, "line 2")


def test_a_grown_transcript_file_adds_only_its_new_messages(memory, tmp_path):
    path, messages = tmp_path / "chat.jsonl", chat("Where is the key?", "Under the mat.", "Thanks.")
    for count, expected in (2, ("added", 2, 0)), (3, ("updated", 1, 0)):
        path.write_text("".join(json.dumps(message) + "\n" for message in messages[:count]))
        assert outcome(memory.ingest(path)) == expected
    assert len({(record.kind, record.thread) for record in memory.list(kinds="message")}) == 1


def test_a_list_of_messages_may_repeat_overlap_or_continue_its_thread(memory):
    said = chat("one", "yes", "three", "yes", "five", "six", "seven", "yes")
    added = [memory.ingest(said[a:b], thread="t").files[0].added for a, b in [(0, 2), (0, 4), (2, 6), (6, 8), (0, 8)]]
    assert added == [2, 2, 2, 2, 0]
    assert texts(memory) == [message["content"] for message in said]


def test_unnamed_conversations_that_open_alike_stay_apart(memory):
    lists = [chat("Hi", "Hello"), chat("Hi", "Hello", "Tea?"), chat("Hi", "Hello", "Coffee?")]
    assert [memory.ingest(one).files[0].added for one in lists * 2] == [2, 1, 3, 0, 0, 0]
    assert len({record.thread for record in memory.list()}) == 2


def test_messages_can_go_to_a_session(memory):
    memory.ingest(chat("Hi", "Hello"), session="s", thread="t")
    assert (texts(memory, session="s"), texts(memory)) == (["Hi", "Hello"], [])


def test_a_stream_is_known_by_its_name_or_else_by_its_content(memory):
    assert outcome(memory.ingest(io.BytesIO(GUIDE.encode("utf-16")), name="guide.md")) == ("added", 2, 0)
    assert outcome(memory.ingest(io.StringIO(GUIDE), name="guide.md")) == ("unchanged", 0, 0)
    assert [outcome(memory.ingest(io.StringIO(text)))[0] for text in "aba"] == ["added", "added", "unchanged"]


def test_forgetting_by_path_takes_every_version_and_ingest_starts_afresh(memory, guide, monkeypatch):
    monkeypatch.chdir(guide.parent)
    memory.remember("Lunch is at noon.")
    for path in "guide.md", guide, ".":
        guide.write_text(GUIDE)
        assert outcome(memory.ingest(path)) == ("added", 2, 0)
        guide.write_text(GUIDE.replace("8443", "9443"))
        memory.ingest(path)
        assert memory.forget(source=path) == 3
        assert texts(memory, status="all") == ["Lunch is at noon."]


def test_a_label_is_not_taken_for_the_folder_of_that_name(memory, guide, monkeypatch):
    monkeypatch.chdir(guide.parent.parent)
    memory.ingest(guide)
    memory.remember("Lunch is at noon.", source=guide.parent.name)
    assert memory.forget(source=guide.parent.name) == 1
    assert len(texts(memory)) == 2


def test_a_forgotten_passage_takes_its_earlier_copies(memory, guide):
    memory.ingest(guide)
    memory.ingest(guide, importance=0.9)
    memory.forget(memory.recall("gateway port")[0].id)
    assert "8443" not in str(texts(memory, status="all"))


def test_a_loaded_export_is_recognised(memory, new_url, guide, tmp_path):
    memory.ingest(guide)
    guide.write_text(GUIDE.replace("quillfen", "marrowgate"))
    memory.ingest(guide)
    memory.export(tmp_path / "export.jsonl")
    with Memory(new_url(), embedder=(counting := Counting())) as other:
        other.load(tmp_path / "export.jsonl")
        counting.texts.clear()
        other.ingest(guide)
        assert (sorted(texts(other)), counting.texts) == (sorted(texts(memory)), [])


def test_credentials_are_redacted_and_do_not_look_like_a_change(memory, tmp_path):
    (path := tmp_path / f"{SECRET}.md").write_text(f"# Keys\n\nThe token is {SECRET} for now.\n")
    assert memory.ingest(path).files[0].redacted
    path.write_text(path.read_text() + "\n")
    assert outcome(memory.ingest(path)) == ("unchanged", 0, 0)
    assert SECRET not in repr(list(memory.list()))
    assert memory.forget(source=path) == 1


def test_an_ingest_leaves_alone_what_is_not_the_callers(memory, guide):
    memory.ingest(guide, dataset="team", scope="/a")
    for right in "read", "write":
        memory.access.grant("ana", "team", right)
    ana = memory.view(user="ana")
    assert outcome(ana.ingest(guide, dataset="team", private=True)) == ("added", 2, 0)
    assert outcome(memory.view(scope="/b").ingest(guide, dataset="team")) == ("added", 2, 0)
    guide.write_text("")
    memory.ingest(guide, dataset="team")
    assert [record.private for record in memory.list(dataset="team")] == [True, True]


def test_a_missing_right_stops_the_run_and_a_refusal_fails_the_file(memory, guide):
    with pytest.raises(PermissionDenied):
        memory.view(read_only=True).ingest(guide)
    memory.policy(require_verified=True)
    assert memory.ingest(guide).files[0].reason == "refused"
    assert memory.ingest(guide, verified=True).ok


def test_deleted_files_are_only_reported_on_request(memory, guide, tmp_path):
    table(tmp_path / "parts.csv", 2)
    memory.ingest(tmp_path)
    guide.unlink()
    assert (memory.ingest(tmp_path, prune=False).counts["missing"], len(texts(memory))) == (1, 4)
    assert (memory.ingest(tmp_path, prune=True).counts["pruned"], len(texts(memory))) == (1, 2)
    assert outcome(memory.ingest(tmp_path)) == ("unchanged", 0, 0)


def test_bad_arguments_are_named(memory, guide):
    for what, options, cause in [
        (b"guide.md", {}, "not bytes"),
        ([guide, {"role": "user"}], {}, "mixes"),
        (guide, {"encoding": "hex"}, "not a text encoding"),
        (guide, {"scoop": "/a"}, "did you mean 'scope'"),
        ([guide, guide], {"source": "x"}, "source names one"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            memory.ingest(what, **options)


def test_the_async_twin_reports_progress_in_bytes(url, guide):
    async def run():
        async with AsyncMemory(url, embedder="hash") as memory:
            return await memory.ingest(guide, progress=steps.append)

    steps = []
    assert asyncio.run(run()).ok
    assert (steps[-1].done, steps[-1].remaining) == (len(GUIDE), 0)


def test_the_words_of_a_coloured_log_can_be_found(memory, tmp_path):
    (log := tmp_path / "build.log").write_text("\x1b[1;32mInitech uses Kafka.\x1b[0m\x1b[K\n")
    memory.ingest(log)
    assert memory.recall("Initech")[0].text == "Initech uses Kafka."
    assert [one.object for one in memory.graph.entity("Initech").outgoing] == ["Kafka"]
