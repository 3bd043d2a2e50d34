"""Every public method keeps one user out of another's memory.

Ben has no right on anything of Ana's. Each call in CALLS is made as Ben, before she stores anything and again after.
He must get the same answer both times, and all of hers must stay as it was. A new method needs one line in CALLS.
"""

import asyncio
import inspect
import io
import re
from collections.abc import Iterator
from types import SimpleNamespace
from uuid import uuid4

import pytest

from reverie import AsyncMemory, AsyncRun, InvalidInput, Memory, ReverieError, Run, current_call
from reverie.testing import HashEmbedder

SECRET = "The kiln code is Quillfen."
NAMES = ["acme", "ana/acme", "ana/main", "acmee", "main"]

# Each takes Ben's handle and `it`: the `id` of Ana's record, a `name` for her dataset, and a `path` that is free.
CALLS = {
    "remember": [
        lambda ben, it: ben.remember(SECRET, dataset=it.name, key="code"),
        lambda ben, it: ben.remember(SECRET, session="s"),
        lambda ben, it: ben.remember("New", replaces=it.id),
    ],
    "remember_many": [lambda ben, it: ben.remember_many(["New", {"text": SECRET, "dataset": it.name}])],
    "ingest": [
        lambda ben, it: ben.ingest(io.StringIO(SECRET), name="kiln.txt", dataset=it.name),
        lambda ben, it: ben.ingest([{"role": "user", "content": SECRET}], thread="kiln", session="s"),
    ],
    "recall": [
        lambda ben, it: ben.recall("kiln code", datasets=[it.name]),
        lambda ben, it: ben.recall("kiln code", session="s"),
    ],
    "profile": [lambda ben, it: ben.profile(dataset=it.name, speaker="ana")],
    "context": [
        lambda ben, it: ben.context("kiln code", datasets=[it.name], speaker="ana"),
        lambda ben, it: ben.context("kiln code", session="s"),
    ],
    "answer": [lambda ben, it: ben.answer("kiln code", datasets=[it.name])],
    "jobs.list": [lambda ben, it: ben.jobs.list(), lambda ben, it: ben.jobs.list(dataset=it.name)],
    "jobs.retry": [lambda ben, it: ben.jobs.retry(it.id), lambda ben, it: ben.jobs.retry(dataset=it.name)],
    "jobs.cancel": [lambda ben, it: ben.jobs.cancel(it.id), lambda ben, it: ben.jobs.cancel(dataset=it.name)],
    "feedback": [lambda ben, it: ben.feedback(it.id), lambda ben, it: ben.feedback([it.id], helpful=None)],
    "briefing": [lambda ben, it: ben.briefing("kiln code", dataset=it.name)],
    "critique": [lambda ben, it: ben.critique(SECRET, by="evaluator", dataset=it.name)],
    "agent": [
        lambda ben, it: ben.agent(query="kiln code", dataset=it.name, session="s")(lambda: current_call.get())(),
    ],
    "llm": [lambda ben, it: ben.llm("What is the kiln code?")],
    "diagnose": [lambda ben, it: [ben.diagnose("kiln code", expect, session="s") for expect in (SECRET, it.id)]],
    "get": [
        lambda ben, it: ben.get(it.id),
        lambda ben, it: ben.get(it.id, dataset=it.name),
        lambda ben, it: ben.get(key="code", dataset=it.name),
    ],
    "list": [lambda ben, it: ben.list(dataset=it.name, status="all"), lambda ben, it: ben.list(session="s")],
    "update": [lambda ben, it: ben.update(it.id, text="New"), lambda ben, it: ben.update(it.id, text=SECRET)],
    "browse": [lambda ben, it: ben.browse(dataset=it.name, status="all", containing="kiln")],
    "lineage": [lambda ben, it: ben.lineage(it.id)],
    "history": [lambda ben, it: ben.history(it.id)],
    "restore": [lambda ben, it: ben.restore(it.id)],
    "renew": [lambda ben, it: ben.renew(it.id, "2040-01-01")],
    "run": [lambda ben, it: ben.run("kiln", dataset=it.name)],
    "runs.get": [lambda ben, it: ben.runs.get("kiln", dataset=it.name)],
    "runs.list": [lambda ben, it: ben.runs.list(dataset=it.name)],
    "runs.waiting": [lambda ben, it: ben.runs.waiting(dataset=it.name)],
    "runs.approve": [lambda ben, it: ben.runs.approve("kiln", "fire", dataset=it.name)],
    "runs.reject": [lambda ben, it: ben.runs.reject("kiln", "fire", "Too hot", dataset=it.name)],
    "runs.answer": [lambda ben, it: ben.runs.answer("kiln", "fire", "yes", dataset=it.name)],
    "runs.settle": [lambda ben, it: ben.runs.settle("kiln", "fire", rerun=True, dataset=it.name)],
    "runs.cancel": [lambda ben, it: ben.runs.cancel("kiln", dataset=it.name)],
    "runs.forget": [lambda ben, it: ben.runs.forget("kiln", dataset=it.name)],
    "runs.checkpoints": [lambda ben, it: ben.runs.checkpoints("kiln", dataset=it.name)],
    "runs.prune": [lambda ben, it: ben.runs.prune("kiln", dataset=it.name)],
    "checkpoints.put": [lambda ben, it: ben.checkpoints.put("kiln", "New", dataset=it.name)],
    "checkpoints.attach": [lambda ben, it: ben.checkpoints.attach("kiln", "1", {"a": "New"}, dataset=it.name)],
    "checkpoints.get": [lambda ben, it: ben.checkpoints.get("kiln", dataset=it.name)],
    "checkpoints.list": [lambda ben, it: ben.checkpoints.list("kiln", dataset=it.name)],
    "checkpoints.threads": [lambda ben, it: ben.checkpoints.threads(dataset=it.name)],
    "checkpoints.copy": [lambda ben, it: ben.checkpoints.copy("kiln", "mine", dataset=it.name)],
    "checkpoints.prune": [lambda ben, it: ben.checkpoints.prune("kiln", dataset=it.name)],
    "checkpoints.forget": [lambda ben, it: ben.checkpoints.forget("kiln", dataset=it.name)],
    "conflicts": [lambda ben, it: ben.conflicts(dataset=it.name)],
    "resolve": [lambda ben, it: ben.resolve(keep=it.id, drop="another")],
    "extract": [lambda ben, it: ben.extract("What is the kiln code?")],
    "improve": [lambda ben, it: ben.improve(it.name), lambda ben, it: ben.improve(it.name, sessions=["s"])],
    "record_episode": [lambda ben, it: ben.record_episode("Fire the kiln", [], success=True, dataset=it.name)],
    "learn": [lambda ben, it: ben.learn(it.name)],
    "tools": [lambda ben, it: ben._finished(ben.view(dataset=it.name).tools().call("forget", {"id": it.id}))],
    "procedures": [lambda ben, it: ben.procedures("Fire the kiln", dataset=it.name)],
    "policy": [lambda ben, it: ben.policy(it.name), lambda ben, it: ben.policy(it.name, redact=False)],
    "forget": [
        lambda ben, it: ben.forget(it.id),
        lambda ben, it: ben.forget(dataset=it.name),
        lambda ben, it: ben.forget(dataset=it.name, key="code", dry_run=True),
        lambda ben, it: ben.forget(session="s"),
        lambda ben, it: ben.forget(user="ana"),
        lambda ben, it: ben.forget(everything=True),
        lambda ben, it: ben.forget(user="ben"),
    ],
    "view": [
        lambda ben, it: ben.view(user="ana").stats(),
        lambda ben, it: ben.view(dataset=it.name).list(),
        lambda ben, it: ben.view(dataset=it.name).get(it.id),
        lambda ben, it: ben.view(dataset=it.name).datasets(),
    ],
    "session": [
        lambda ben, it: Blocking(ben.session("s"), set()).window(500, strategy="summary"),
        lambda ben, it: Blocking(ben.session("s"), set()).add({"role": "user", "content": SECRET}),
        lambda ben, it: Blocking(ben.session("s"), set()).pin(SECRET, key="code"),
        lambda ben, it: Blocking(ben.session("s"), set()).forget(),
    ],
    "sessions": [lambda ben, it: ben.sessions()],
    "clean_sessions": [lambda ben, it: ben.clean_sessions()],
    "datasets": [lambda ben, it: ben.datasets()],
    "tree": [lambda ben, it: ben.tree(dataset=it.name)],
    "whoami": [lambda ben, it: ben.whoami()],
    "stats": [lambda ben, it: ben.stats()],
    "flush": [lambda ben, it: ben.flush()],
    "reembed": [lambda ben, it: ben.reembed("hash")],
    "compact": [lambda ben, it: ben.compact()],
    "export": [lambda ben, it: exported(ben), lambda ben, it: exported(ben, dataset=it.name)],
    "load": [lambda ben, it: ben.load(io.StringIO(it.export), dataset=it.name)],
    "backup": [lambda ben, it: ben.backup(it.path)],
    "doctor": [lambda ben, it: ben.doctor()],
    "close": [lambda ben, it: ben.close()],
    "graph.entity": [lambda ben, it: ben.graph.entity("Quillfen", dataset=it.name)],
    "graph.neighbours": [lambda ben, it: ben.graph.neighbours("Quillfe", dataset=it.name)],
    "graph.path": [lambda ben, it: ben.graph.path("Quillfen", "kiln code", dataset=it.name)],
    "graph.timeline": [lambda ben, it: ben.graph.timeline("Quillfen", dataset=it.name)],
    "graph.entities": [lambda ben, it: ben.graph.entities(dataset=it.name)],
    "graph.export": [
        lambda ben, it: ben.graph.export(it.path.with_suffix(".json"), overwrite=True, dataset=it.name),
    ],
    "graph.relate": [
        lambda ben, it: ben.graph.relate("Quillfen", "opens", "Kiln", dataset=it.name),
        lambda ben, it: ben.graph.relate("Quillfen", "opens", "Kiln", evidence=it.id),
    ],
    "graph.end": [lambda ben, it: ben.graph.end(it.id)],
    "graph.add": [lambda ben, it: ben.graph.add("Quillfen", "code", dataset=it.name)],
    "graph.merge": [lambda ben, it: ben.graph.merge("Quillfen", "QF", dataset=it.name)],
    "graph.split": [lambda ben, it: ben.graph.split("Quillfen", "Quillfen Inc.", dataset=it.name)],
    "graph.define": [lambda ben, it: ben.graph.define(dataset=it.name)],
    "graph.types": [lambda ben, it: ben.graph.types(dataset=it.name)],
    "graph.automatic": [lambda ben, it: ben.graph.automatic(False, dataset=it.name)],
    "graph.build": [lambda ben, it: ben.graph.build(dataset=it.name, dry_run=True)],
    "access.grant": [lambda ben, it: ben.access.grant("dee", it.name, "read")],
    "access.revoke": [lambda ben, it: ben.access.revoke("cy", it.name)],
    "access.grants": [lambda ben, it: ben.access.grants(it.name)],
    "access.keys.create": [lambda ben, it: ben.access.keys.create("ana")],
    "access.keys.list": [lambda ben, it: ben.access.keys.list()],
    "access.keys.revoke": [lambda ben, it: ben.access.keys.revoke("0123456789ab")],
    "access.keys.verify": [lambda ben, it: ben.access.keys.verify("no key")],
    "access.users": [lambda ben, it: ben.access.users()],
    "access.groups": [lambda ben, it: ben.access.groups()],
    "access.add_member": [lambda ben, it: ben.access.add_member("potters", "ben")],
    "access.remove_member": [lambda ben, it: ben.access.remove_member("potters", "cy")],
    "access.remove_group": [lambda ben, it: ben.access.remove_group("potters")],
}


def exported(ben, **options):
    file = io.StringIO()
    ben.export(file, **options)
    return file.getvalue()


def methods(handle, prefix=""):
    """The public methods of a handle and of the objects that hang on it, such as `access`."""
    for name in dir(handle):
        if not name.startswith("_"):
            member = getattr(handle, name)
            yield from [prefix + name] if callable(member) else methods(member, f"{prefix}{name}.")


class Blocking:
    """Lets the same calls be made on either face, and notes which methods they reach."""

    def __init__(self, handle, used, prefix=""):
        self._handle, self._used, self._prefix = handle, used, prefix

    def __getattr__(self, name):
        member = getattr(self._handle, name)
        if not callable(member):
            return Blocking(member, self._used, f"{self._prefix}{name}.")
        self._used.add(self._prefix + name)
        return lambda *args, **options: self._finished(member(*args, **options))

    def _finished(self, result):
        async def wait():
            return await result

        async def visit():
            async with result:
                return result.goal, result.state, result.briefing

        if isinstance(result, AsyncRun):
            return asyncio.run(visit())
        if isinstance(result, Run):
            with result:
                return result.goal, result.state, result.briefing
        if isinstance(result, Memory | AsyncMemory):
            return Blocking(result, self._used)
        if inspect.isawaitable(result):
            return asyncio.run(wait())
        return list(result) if isinstance(result, Iterator) else result


def answer(call, ben, it):
    try:
        result = call(ben, it)
    except InvalidInput:
        raise  # The call in CALLS is wrong, and would check nothing.
    except ReverieError as error:
        result = error
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "ID", repr(result))


@pytest.fixture(params=["Memory", pytest.param("AsyncMemory", marks=pytest.mark.opens_store)])
def face(request, memory, url, clock, back_end):
    if request.param == "Memory":
        yield memory
    elif back_end != "sqlite":
        pytest.skip("AsyncMemory only runs Memory on a thread, so one database is enough")
    else:
        handle = AsyncMemory(url, embedder=HashEmbedder(), clock=clock)
        yield handle
        asyncio.run(handle.close())


def test_every_public_method_has_an_isolation_check(face):
    assert set(methods(face)) == set(CALLS)


def test_to_an_outsider_anothers_memory_is_as_if_it_did_not_exist(face, memory, tmp_path):
    used = set()
    ana, own = memory.view(user="ana"), memory.view(user="ben")

    def answers(method, id):
        memory.forget(user="ben")
        own.remember("Ben's kiln has no code.", dataset="acorn")
        given = {"id": id, "path": tmp_path / "copy", "export": exported(own)}
        ben = Blocking(face.view(user="ben"), used)
        return [answer(call, ben, SimpleNamespace(name=name, **given)) for call in CALLS[method] for name in NAMES]

    def hers():
        places = [{"dataset": "acme"}, {"dataset": "main"}, {"session": "s"}]
        records = [list(ana.list(status="all", **place)) for place in places]
        records += [ana.checkpoints.list("kiln", dataset=name) for name in ("acme", "main")]
        records += [ana.runs.get("kiln", dataset=name) for name in ("acme", "main")]
        return records, ana.datasets(), ana.access.grants("acme"), memory.access.groups()

    expected = {method: answers(method, str(uuid4())) for method in CALLS}
    id = ana.remember(SECRET, dataset="acme", key="code").id
    ana.remember_many([{"text": SECRET, "key": "code"}, {"text": SECRET, "session": "s"}])
    for name in ("acme", "acme", "main"):
        ana.checkpoints.put("kiln", SECRET, id=str(uuid4()), dataset=name)
    for name in ("acme", "main"):
        with ana.run("kiln", goal=SECRET, dataset=name, state={"code": SECRET}, briefing=False) as run:
            run.approval("fire")
    memory.access.add_member("potters", "cy")
    ana.access.grant("potters", "acme", ["read", "write", "delete", "share"])
    before = hers()

    assert {method: answers(method, id) for method in CALLS} == expected
    assert hers() == before
    assert used >= set(CALLS)
    assert not (tmp_path / "copy").exists()
