"""The commands of `reverie graph` that change it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

from reverie._protocol.graph_edits import Attribute, GraphTypes
from reverie.cli import display
from reverie.cli.groups import OptionGroup
from reverie.cli.invocation import Invocation
from reverie.cli.options import RecordId
from reverie.cli.parsing import json_object
from reverie.cli.progress import working
from reverie.cli.terminal import counted, notice, say

Name = Annotated[str, Argument(metavar="NAME", help="An entity's name.")]
Other = Annotated[str, Argument(metavar="OTHER", help="The other spelling.")]


@dataclass
class Stating(OptionGroup):
    evidence: Annotated[
        list[str] | None, Option("--evidence", metavar="ID", help="A record that it rests on. Repeat it for more.")
    ] = None
    at: Annotated[str | None, Option("--at", metavar="TIME", help="When it became true.")] = None
    scope: Annotated[str | None, Option("--scope", metavar="PATH", help="Where it belongs.")] = None
    source: Annotated[str | None, Option("--source", metavar="TEXT", help="Where it came from.")] = None
    private: Annotated[bool | None, Option("--private/--shared", help="Whether only its author sees it.")] = None
    verified: Annotated[bool | None, Option("--verified/--unverified", help="Whether it was checked.")] = None

    def options(self, run: Invocation) -> dict[str, Any]:
        return self.given() | {"dataset": run.dataset(use_default=not self.evidence)}


def relate(
    run: Invocation,
    stating: Stating,
    subject: Annotated[str, Argument(metavar="SUBJECT", help="An entity's name.")],
    predicate: Annotated[str, Argument(metavar="PREDICATE", help="The relation, such as works_at.")],
    target: Annotated[str | None, Argument(metavar="OBJECT", help="Another entity's name.")] = None,
    value: Annotated[str | None, Option(metavar="TEXT", help="A plain value, in place of an object.")] = None,
    subject_type: Annotated[str | None, Option(metavar="TYPE", help="The subject's type.")] = None,
    object_type: Annotated[str | None, Option(metavar="TYPE", help="The object's type.")] = None,
    attributes: Annotated[
        object, Option(metavar="JSON", help="Its attributes, as an object.", parser=json_object)
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="When it stops being true.")] = None,
) -> None:
    """State a relation."""
    options = stating.options(run)
    options.update(value=value, subject_type=subject_type, object_type=object_type, attributes=attributes, until=until)
    with run.open() as memory:
        saved = memory.graph.relate(subject, predicate, target, **options)
    run.show(saved, lambda: display.saved(saved))


def end(
    run: Invocation,
    id: RecordId,
    at: Annotated[str | None, Option(metavar="TIME", help="When it stopped. Default: now.")] = None,
) -> None:
    """Say that a stated relation has stopped holding."""
    with run.open_existing() as memory:
        record = run.narrowed(memory, use_default=False).graph.end(id, at=at)
    run.show(record, lambda: say(f"ended {record.id}"))


def merge(run: Invocation, stating: Stating, name: Name, other: Other) -> None:
    """Make two names one entity, which goes by the first."""
    with run.open_existing() as memory:
        saved = memory.graph.merge(name, other, **stating.options(run))
    run.show(saved, lambda: display.saved(saved))


def split(run: Invocation, stating: Stating, name: Name, other: Other) -> None:
    """Make the second spelling an entity of its own."""
    with run.open_existing() as memory:
        saved = memory.graph.split(name, other, **stating.options(run))
    run.show(saved, lambda: display.saved(saved))


def build(
    run: Invocation,
    wait: Annotated[bool, Option("--wait", help="Run the jobs now.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the records.")] = False,
) -> None:
    """Have the LLM read relations from the texts that it has not seen."""
    with run.open_existing() as memory, working("Building the graph"):
        count = memory.graph.build(dataset=run.dataset(), wait=wait, dry_run=dry_run)
    run.show({"records": count}, lambda: say(f"{'would queue' if dry_run else 'queued'} {counted(count, 'record')}"))


def automatic(
    run: Invocation, state: Annotated[Literal["on", "off"], Argument(metavar="STATE", help="on or off.")]
) -> None:
    """Say whether a dataset's new texts are queued for the LLM to read their relations."""
    with run.open() as memory:
        found = memory.graph.automatic(state == "on", dataset=run.dataset())
    run.show(found, lambda: say(f"automatic reading is {state}"))


def types(run: Invocation) -> None:
    """Show a dataset's entity and relation types."""
    with run.open_existing() as memory:
        found = memory.graph.types(dataset=run.dataset())
    run.show(found, lambda: _show(found))


def _show(found: GraphTypes) -> None:
    for entity in found.entities:
        say((entity.name, "bold"), _listed(entity.attributes))
    for relation in found.relations:
        subjects, objects = " | ".join(relation.subjects), " | ".join(relation.objects) or "a value"
        say(f"{subjects} ", (relation.name, "bold"), f" {objects}", _listed(relation.attributes))
    if not found.entities:
        notice("note", "no types are defined, so any are allowed")
    say((f"automatic reading is {'on' if found.automatic else 'off'}", "dim"))


def _listed(attributes: tuple[Attribute, ...]) -> str:
    return f" ({', '.join(f'{one.name}: {one.kind}' for one in attributes)})" if attributes else ""


VERBS: dict[str, Callable[..., None]] = {
    verb.__name__: verb for verb in (relate, end, merge, split, build, automatic, types)
}
