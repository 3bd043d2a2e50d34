"""`reverie graph`: the commands that read it.

The commands of `reverie graph` that change it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from reverie._protocol.graph import Entities, Entity, Profile, Relation, Subgraph, Timeline
from reverie._protocol.graph_edits import Attribute, GraphTypes
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.options import OptionGroup, RecordId, json_object
from reverie.cli.terminal import counted, notice, say, working

Name = Annotated[str, Argument(metavar="NAME", help="Any of the entity's names.")]
Limit = Annotated[int, Option("--limit", "-n", metavar="N", help="The most to show.")]


@dataclass
class Part(OptionGroup):
    scope: Annotated[str | None, Option("--scope", metavar="PATH", help="Only this scope and those below it.")] = None
    as_of: Annotated[str | None, Option("--as-of", metavar="TIME", help="The graph as it was at this time.")] = None

    def within(self, run: Invocation) -> dict[str, Any]:
        return {"dataset": run.dataset(), **self.given()}


def graph(run: Invocation) -> None:
    """See how things are connected."""


def entity(run: Invocation, name: Name, part: Part, limit: Limit = 20) -> None:
    """Show an entity's relations, and the records that mention it."""
    with run.open_existing() as memory:
        profile = memory.graph.entity(name, limit=limit, **part.within(run))
    _show(run, profile, lambda: _profile(profile))


def neighbours(
    run: Invocation,
    name: Name,
    part: Part,
    depth: Annotated[int, Option(metavar="N", help="How many relations to follow.")] = 1,
    predicates: Annotated[
        list[str] | None, Option("--predicate", metavar="NAME", help="Follow only this one. Repeat it to allow more.")
    ] = None,
    limit: Limit = 50,
) -> None:
    """Show the entities around one, and the relations that lead to them."""
    with run.open_existing() as memory:
        found = memory.graph.neighbours(name, depth, predicates=predicates, limit=limit, **part.within(run))

    def readable() -> None:
        _heading(found.centre)
        _relations(found.relations)
        say(counted(len(found.entities), "neighbour"))

    _show(run, found, readable)


def path(
    run: Invocation,
    start: Annotated[str, Argument(metavar="FROM", help="An entity.")],
    end: Annotated[str, Argument(metavar="TO", help="Another entity.")],
    part: Part,
    max_hops: Annotated[int, Option(metavar="N", help="The most relations in the chain.")] = 4,
) -> None:
    """Show the shortest chain of relations between two entities. The exit status is 1 if none is found."""
    with run.open_existing() as memory:
        chain = memory.graph.path(start, end, max_hops=max_hops, **part.within(run))
    run.show(chain, lambda: _relations(chain))
    if not chain.complete:
        other = "a shorter one" if chain else "one"
        notice("note", f"some entities have too many records to follow them all, so there may be {other}")
    if not chain:
        notice("note", f"no chain of up to {counted(max_hops, 'relation')} was found")
        raise Exit(1)


def timeline(run: Invocation, name: Name, part: Part, limit: Limit = 100) -> None:
    """Show an entity's relations and mentions in order of time, with those that have ended."""
    with run.open_existing() as memory:
        found = memory.graph.timeline(name, limit=limit, **part.within(run))

    def readable() -> None:
        _heading(found.entity)
        for event in found:
            if event.relation:
                say((_period(event.relation), "cyan"), "  ", str(event.relation))
            elif event.record:
                say((display.when(event.at), "cyan"), "  mentioned in")
                display.records([event.record])

    _show(run, found, readable)


def entities(
    run: Invocation,
    part: Part,
    search: Annotated[str | None, Argument(metavar="TEXT", help="Only those with this in a name.")] = None,
    type: Annotated[str | None, Option("--type", metavar="TYPE", help="Only this type, such as person.")] = None,
    limit: Limit = 50,
) -> None:
    """List entities, the most mentioned first."""
    with run.open_existing() as memory:
        found = memory.graph.entities(search, type=type, limit=limit, **part.within(run))

    def readable() -> None:
        if rows := [(one.name, one.type, ", ".join(one.aliases), f"{one.mentions:,}") for one in found]:
            display.table(("entity", "type", "also", "mentions"), rows, numbers_from=3)
        else:
            notice("note", "there are no such entities")

    _show(run, found, readable)


def export(
    run: Invocation,
    file: Annotated[str, Argument(metavar="FILE", help="Where to write: a name in .graphml or .json.")],
    part: Part,
    format: Annotated[
        Literal["graphml", "json"] | None,
        Option("--format", metavar="FORMAT", help="graphml or json. Default: by the file's extension."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write every entity and stated relation to a file."""
    with run.open_existing() as memory:
        size = memory.graph.export(file, format, overwrite=overwrite, **part.within(run))
    nodes = "1 entity" if size.entities == 1 else f"{size.entities:,} entities"
    run.show(size, lambda: say(f"exported {nodes} and {counted(size.relations, 'relation')} to {file}"))


def _show(run: Invocation, result: Profile | Subgraph | Timeline | Entities, readable: Callable[[], None]) -> None:
    run.show(result, readable)
    if not result.complete and not run.json:
        notice("note", "there may be more; raise --limit, or narrow the graph with --scope or --as-of")


def _heading(entity: Entity) -> None:
    say((str(entity), "bold"), (f"  {counted(entity.mentions, 'mention')}", "dim"))
    for name, value in entity.attributes.items():
        say(f"  {name}: {value}")


def _period(relation: Relation) -> str:
    since = display.when(relation.since)
    return f"{since} to {display.when(relation.until)}" if relation.until else f"since {since}"


def _relations(relations: Iterable[Relation]) -> None:
    for relation in relations:
        first, *more = relation.evidence
        details = [_period(relation), *(f"{name}: {value}" for name, value in relation.attributes.items())]
        details.append(f"{first} and {len(more):,} more" if more else first)
        say("  ", str(relation), (f"  {'  '.join(details)}", "dim"))


def _profile(profile: Profile) -> None:
    _heading(profile.entity)
    _relations([*profile.relations, *profile.mentioned_with])
    say("")
    display.records(profile.records)


VERBS: dict[str, Callable[..., None]] = {
    "entity": entity,
    "neighbours": neighbours,
    "path": path,
    "timeline": timeline,
    "entities": entities,
    "export": export,
}


EntityName = Annotated[str, Argument(metavar="NAME", help="An entity's name.")]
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


def merge(run: Invocation, stating: Stating, name: EntityName, other: Other) -> None:
    """Make two names one entity, which goes by the first."""
    with run.open_existing() as memory:
        saved = memory.graph.merge(name, other, **stating.options(run))
    run.show(saved, lambda: display.saved(saved))


def split(run: Invocation, stating: Stating, name: EntityName, other: Other) -> None:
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
    run.show(found, lambda: _show_edit(found))


def _show_edit(found: GraphTypes) -> None:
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


EDIT_VERBS: dict[str, Callable[..., None]] = {
    verb.__name__: verb for verb in (relate, end, merge, split, build, automatic, types)
}
