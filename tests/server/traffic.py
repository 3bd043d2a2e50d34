"""Sound requests to every route, caught as Ana's own calls go by. All her texts hold SECRET."""

import io
import json
from contextlib import suppress

from reverie import ReverieError
from reverie._protocol.admin import WhoAmI
from reverie._protocol.agent import AgentForget, AgentResolve, Reset
from reverie._protocol.graph import ExportGraph
from reverie._protocol.ingest import Digest, Filing, FindPrivate, Hide, ListBranches, Move, Retire, Sketch
from reverie._protocol.learning import SECTIONS, Rebrief
from reverie._protocol.profile import GetContext, GetProfile
from reverie._protocol.recall import Recall
from reverie._protocol.records import Resolve
from reverie._protocol.sessions import Condense
from reverie._protocol.wire import codec
from reverie._protocol.wire.routes import NAMES
from reverie._transport.handle import Handle

SECRET = "Quillfen"


class Recorder:
    """Notes each request. Once `closed`, it carries none out, so that those that destroy can be noted too."""

    def __init__(self, transport):
        self.transport, self.seen, self.closed = transport, [], False

    def execute(self, caller, request):
        if type(request) in NAMES:
            self.seen.append((NAMES[type(request)], json.loads(codec.encode_request(request))))
        if self.closed:
            raise ReverieError("not carried out")
        return self.transport.execute(caller, request)


def record(memory, tmp_path):
    """Fill Ana's `main`, and return (route, body) for all that she did and could do next."""
    ana = memory.view(user="ana")
    recorder = Recorder(ana._handle.transport)
    ana._handle = Handle(recorder, ana._handle.caller)
    later = _fill(ana, tmp_path)
    recorder.closed = True
    for call in later:
        with suppress(ReverieError):
            call()
    return recorder.seen


def _work(ana):
    for id in ("kiln", "done", "kiln"):  # A resume rechecks the approval.
        with ana.run(id, f"Fire the {SECRET} kiln", state={"code": SECRET}) as run:
            run.step("look", lambda what: f"{SECRET} is {what}", "warm")
            seen = run.observe(f"The {SECRET} kiln is warm.", verified=True)
            run.state["heat"] = SECRET
            if id == "done":
                run.finish(f"{SECRET} fired", success=True)
            else:
                run.approval("fire", action={"kiln": SECRET}, evidence=[seen.id])
    with ana.run("asking", f"Glaze {SECRET}", briefing=False) as run:
        run.ask("glaze", f"Which glaze for {SECRET}?", options=["red", "blue"])
    with ana.run("passed", f"Cool {SECRET}", briefing=False) as run:
        run.handoff("cooler", status=f"{SECRET} is hot")


def _fill(ana, tmp_path):
    old = ana.remember(f"The kiln code is {SECRET} one.", key="code", categories=["kiln"], metadata={"n": 1}).id
    id = ana.update(old, text=f"The kiln code is {SECRET} two.", expires="2050-01-01").id
    other = ana.remember(f"The kiln stands in {SECRET} Hall.", pinned=True).id
    [message] = ana.session("s").add({"role": "user", "content": f"My kiln is {SECRET}."})
    (folder := tmp_path / "papers").mkdir()
    (folder / "kiln.md").write_text(f"# Kiln\n\nThe {SECRET} kiln fires at noon.")
    ana.ingest(folder, source="papers")
    ana.ingest([{"role": "user", "content": f"Is {SECRET} hot?"}], thread="chat")
    relation = ana.graph.relate("Kiln", "stands_in", f"{SECRET} Hall").id
    ana.graph.add("Kiln", "tool", attributes={"code": SECRET})
    ana.graph.merge("Kiln", "Oven")
    checkpoint = ana.checkpoints.put("kiln", {"code": SECRET})
    ana.checkpoints.attach("kiln", checkpoint, {"note": SECRET})
    ana.critique(f"Never open the {SECRET} kiln hot.", goal="Fire the kiln")
    ana.record_episode(f"Fire the {SECRET} kiln", [{"tool": "fire", "args": {"kiln": SECRET}}], success=True)
    ana.access.grant("cy", "main", "read")
    _work(ana)
    ana.export(export := io.StringIO())
    ana.load(io.StringIO(export.getvalue()))
    send, filing = ana._handle.send, Filing.of(source="papers/kiln.md")
    return [
        *(ana.datasets, ana.tree, ana.stats, ana.flush, ana.compact, ana.doctor, ana.sessions, ana.clean_sessions),
        *(ana.conflicts, ana.learn, ana.policy, ana.list, ana.browse, ana.procedures, ana.checkpoints.threads),
        *(ana.jobs.list, ana.jobs.retry, ana.access.grants, ana.access.users, ana.access.groups),
        *(ana.graph.entities, ana.graph.types, ana.runs.list, ana.runs.waiting),
        lambda: send(WhoAmI()),
        lambda: ana.recall("kiln code", session="s", where={"n": {"$gte": 1}}, lens="balanced", as_of="2040-01-01"),
        lambda: ana.recall("kiln code", datasets=["main"]),
        ana.profile,
        lambda: ana.context("kiln code", session="s", speaker="ana"),
        lambda: send(GetProfile.of(speaker="ana")),
        lambda: send(GetContext.of(recall=Recall.of(question="kiln code"))),
        lambda: ana.update(f"entry:0:{other}", pinned=True),
        lambda: ana.forget(f"entry:0:{other}"),
        lambda: ana.answer("kiln code"),
        lambda: ana.diagnose("kiln code", id),
        lambda: ana.extract("The kiln is hot."),
        lambda: ana.llm("What is the kiln code?", output=list[int], context=False),
        lambda: ana.get(id),
        lambda: ana.get(key="code"),
        lambda: ana.history(id),
        lambda: ana.lineage(id),
        lambda: ana.feedback(id),
        lambda: ana.renew(id, "2060-01-01"),
        lambda: ana.resolve(keep=id, drop=other),
        lambda: ana.restore(old),
        lambda: send(AgentResolve(resolve=Resolve.of(keep=id, drop=other))),
        lambda: send(AgentForget.of(id=other)),
        lambda: send(Reset.of(mark="cognee_write", all_datasets=True, sessions=True)),
        lambda: ana.improve(sessions=["s"]),
        lambda: ana.policy(redact=False),
        lambda: ana.jobs.cancel(id),
        lambda: ana.session("s").window(500),
        lambda: send(Condense.of(session="s", through=message)),
        lambda: ana.graph.entity("Kiln"),
        lambda: ana.graph.neighbours("Kiln"),
        lambda: ana.graph.path("Kiln", "Oven"),
        lambda: ana.graph.timeline("Kiln"),
        lambda: send(ExportGraph()),
        lambda: ana.graph.end(relation),
        lambda: ana.graph.automatic(False),
        lambda: ana.graph.build(dry_run=True),
        lambda: ana.checkpoints.list("kiln"),
        lambda: ana.checkpoints.copy("kiln", "copy"),
        lambda: ana.checkpoints.prune("kiln"),
        lambda: ana.runs.get("kiln"),
        lambda: ana.runs.checkpoints("kiln"),
        lambda: ana.runs.answer("asking", "glaze", "red"),
        lambda: ana.runs.approve("kiln", "fire"),
        lambda: ana.runs.reject("kiln", "fire", "Too hot"),
        lambda: ana.runs.prune("kiln"),
        lambda: ana.runs.cancel("kiln"),
        lambda: ana.runs.forget("kiln"),
        lambda: ana.access.add_member("potters", "ben"),
        lambda: ana.access.remove_member("potters", "cy"),
        lambda: ana.access.remove_group("potters"),
        lambda: ana.access.grant("ben", "ana/main", "read"),
        lambda: ana.access.revoke("cy", "main"),
        lambda: send(Sketch.of(filing=filing)),
        lambda: send(Digest.of(filing=filing)),
        lambda: send(Move.of(filing=filing, to="papers/kiln.md")),
        lambda: send(Hide.of(filing=filing)),
        lambda: send(FindPrivate.of(filing=filing, files={})),
        lambda: send(ListBranches.of(filing=filing)),
        lambda: send(Retire.of(filing=filing)),
        lambda: send(Rebrief.of(ids={"goal": "Fire the kiln", **{section: [id] for section in SECTIONS}})),
        lambda: ana.checkpoints.forget("kiln"),
        lambda: ana.forget(source="papers"),
        lambda: ana.forget(id),
        lambda: ana.forget(session="s"),
        lambda: ana.forget(dataset="main"),
        lambda: ana.forget(user="ana"),
    ]
