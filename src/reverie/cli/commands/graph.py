"""`reverie graph`: the commands that read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from reverie._protocol.graph import Entities, Entity, Profile, Relation, Subgraph, Timeline
from reverie.cli import display
from reverie.cli.groups import OptionGroup
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import counted, notice, say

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
