"""A read-only handle that cannot write beside the store still sees every change."""

import os

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root, to be two users")

SCENE = """
    import multiprocessing, os, pathlib, tempfile
    from datetime import UTC, datetime

    def read(path, pipe):
        def clock():  # It is asked inside each transaction, which lets the owner overtake one.
            if pauses:
                pipe.send(pauses.pop())
                pipe.recv()
            return datetime.now(UTC)

        pauses = []
        os.setuid(65534)
        with Memory(path, embedder="hash", read_only=True, clock=clock) as memory:
            while request := pipe.recv():
                pauses += ["paused"] * (request == "pause")
                found = memory.list() if request == "pause" else memory.recall("attic")
                pipe.send(sorted(record.text for record in found))

    def ask(request="recall"):
        ours.send(request)
        return ours.recv()

    with tempfile.TemporaryDirectory() as name:
        path = pathlib.Path(name, "store.db")
        with Memory(path, embedder="hash") as owner:
            dry = owner.remember("attic dry")
            owner.recall("attic"), list(owner.list())  # The reader may not be able to import what these need.
        path.chmod(0o644)
        path.parent.chmod(int(sys.argv[1], 8))
        ours, theirs = multiprocessing.Pipe()
        reader = multiprocessing.get_context("fork").Process(target=read, args=[path, theirs], daemon=True)
        reader.start()
        theirs.close()
        assert ask() == ["attic dry"]
        assert os.listdir(name) == ["store.db"]

        with Memory(path, embedder="hash") as owner:
            damp = owner.remember("attic damp", kind="message")
            assert ask() == ["attic damp", "attic dry"]
            owner.forget(dry.id)
            assert ask() == ["attic damp"]
        with Memory(path, embedder="hash") as owner:
            owner.remember_many([f"Box {number}" for number in range(200)], dataset="boxes", kind="message")
            owner.remember("attic warm", kind="message")
        assert ask() == ["attic damp", "attic warm"]

        assert ask("pause") == "paused"
        with Memory(path, embedder="hash") as owner:
            owner.forget(damp.id)
            owner.forget(dataset="boxes")
            owner.compact()
        assert ask() == ["attic warm"]
        ours.send(None)
        reader.join()
"""


@pytest.mark.parametrize("folder_mode", ["755", "1777"])
def test_it_sees_changes_made_between_and_during_its_reads(children, folder_mode):
    children.run(SCENE, folder_mode)
