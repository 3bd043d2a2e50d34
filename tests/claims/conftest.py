import pytest


@pytest.fixture
def chat(open_memory):
    """A handle with the real models. No thread reads its messages, so a test decides when they are read."""
    return open_memory(embedder="default", background=False)


@pytest.fixture
def say(chat):
    """Call it with a message and its month of 2029, for the record's id. Each month is a thread of its own."""

    def say(text, month=1, *, to=chat, **options):
        given = {"kind": "message", "speaker": "user", "thread": f"t{month}", "at": f"2029-{month:02}-10"}
        return to.remember(text, **given | options).id

    return say


@pytest.fixture
def entry(chat):
    """Call it with a word, for the one entry of the profile that has it."""

    def entry(word, **options):
        profile = chat.profile(**options)
        [found] = [one for one in (*profile.facts, *profile.instructions) if word in one.text]
        return found

    return entry
