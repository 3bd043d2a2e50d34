"""The commands under `reverie graph`, which explore and edit entities and their relations."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from reverie import Entities, Entity, GraphTypes, Profile, Relation, Subgraph, Timeline
from reverie.cli.display import format_time, print_records, print_saved, print_table
from reverie.cli.invocation import Invocation
from reverie.cli.options import Limit, OptionGroup, Overwrite, RecordId, panel_option, parse_object
from reverie.cli.terminal import count_of, echo, notify, progress_bar

Name = Annotated[str, Argument(metavar="NAME", help="Any of the entity's names.")]
Other = Annotated[str, Argument(metavar="OTHER", help="The other name.")]

_filter = partial(panel_option, "Graph filters")
_detail = partial(panel_option, "Statement details")


@dataclass
class GraphFilters(OptionGroup):
    scope: Annotated[str | None, _filter("--scope", "PATH", "Only this scope and those below it.")] = None
    as_of: Annotated[str | None, _filter("--as-of", "TIME", "The graph as it was at this time.")] = None

    def with_dataset(self, cli: Invocation) -> dict[str, Any]:
        return self.keywords() | {"dataset": cli.dataset()}


@dataclass
class StatementDetails(OptionGroup):
    """The fields of the record that stores an edit of the graph."""

    evidence: Annotated[list[str] | None, _detail("--evidence", "ID", "A supporting record. Can be repeated.")] = None
    at: Annotated[str | None, _detail("--at", "TIME", "When it became true.")] = None
    scope: Annotated[str | None, _detail("--scope", "PATH", "Its scope.")] = None
    source: Annotated[str | None, _detail("--source", "TEXT", "Where it came from.")] = None
    private: Annotated[bool | None, _detail("--private/--shared", None, "Whether only its author sees it.")] = None
    verified: Annotated[bool | None, _detail("--verified/--unverified", None, "Whether it was checked.")] = None

    def with_dataset(self, cli: Invocation) -> dict[str, Any]:
        return self.keywords() | {"dataset": cli.dataset(use_default=not self.evidence)}


def entity(cli: Invocation, name: Name, filters: GraphFilters, limit: Limit = 20) -> None:
    """Show an entity's relations, and the records that mention it."""
    with cli.open_existing() as memory:
        profile = memory.graph.entity(name, limit=limit, **filters.with_dataset(cli))
    _show(cli, profile, lambda: _print_profile(profile))


def neighbours(
    cli: Invocation,
    name: Name,
    filters: GraphFilters,
    depth: Annotated[int, Option(metavar="N", help="How many relations to follow.")] = 1,
    predicates: Annotated[
        list[str] | None, Option("--predicate", metavar="NAME", help="Follow only this relation. Can be repeated.")
    ] = None,
    limit: Limit = 50,
) -> None:
    """Show the entities that are connected to an entity, and the relations between them."""
    with cli.open_existing() as memory:
        found = memory.graph.neighbours(name, depth, predicates=predicates, limit=limit, **filters.with_dataset(cli))

    def print_readable() -> None:
        _print_heading(found.centre)
        _print_relations(found.relations)
        echo(count_of(len(found.entities), "neighbour"))

    _show(cli, found, print_readable)


def path(
    cli: Invocation,
    start: Annotated[str, Argument(metavar="FROM", help="An entity.")],
    end: Annotated[str, Argument(metavar="TO", help="Another entity.")],
    filters: GraphFilters,
    max_hops: Annotated[int, Option(metavar="N", help="The maximum length of the chain.")] = 4,
) -> None:
    """Show the shortest chain of relations between two entities. The exit status is 1 if none is found."""
    with cli.open_existing() as memory:
        chain = memory.graph.path(start, end, max_hops=max_hops, **filters.with_dataset(cli))
    cli.show(chain, lambda: _print_relations(chain))
    if not chain.complete:
        other = "a shorter one" if chain else "one"
        notify("note", f"some entities have too many records to follow them all, so there may be {other}")
    if not chain:
        notify("note", f"no chain of up to {count_of(max_hops, 'relation')} was found")
        raise Exit(1)


def timeline(cli: Invocation, name: Name, filters: GraphFilters, limit: Limit = 100) -> None:
    """Show an entity's relations and mentions in time order, including the relations that have ended."""
    with cli.open_existing() as memory:
        found = memory.graph.timeline(name, limit=limit, **filters.with_dataset(cli))

    def print_readable() -> None:
        _print_heading(found.entity)
        for event in found:
            if event.relation:
                echo((_format_period(event.relation), "cyan"), "  ", str(event.relation))
            elif event.record:
                echo((format_time(event.at), "cyan"), "  mentioned in")
                print_records([event.record])

    _show(cli, found, print_readable)


def entities(
    cli: Invocation,
    filters: GraphFilters,
    search: Annotated[str | None, Argument(metavar="TEXT", help="Only those whose name contains this.")] = None,
    type: Annotated[str | None, Option("--type", metavar="TYPE", help="Only this type, such as person.")] = None,
    limit: Limit = 50,
) -> None:
    """List entities, the most mentioned first."""
    with cli.open_existing() as memory:
        found = memory.graph.entities(search, type=type, limit=limit, **filters.with_dataset(cli))
    headings = "entity", "type", "also", "mentions"
    rows = [(one.name, one.type, ", ".join(one.aliases), f"{one.mentions:,}") for one in found]
    _show(cli, found, lambda: print_table(headings, rows, numbers=1, if_empty="there are no such entities"))


def export(
    cli: Invocation,
    file: Annotated[str, Argument(metavar="FILE", help="A file name that ends in .graphml or .json.")],
    filters: GraphFilters,
    format: Annotated[
        Literal["graphml", "json"] | None,
        Option("--format", metavar="FORMAT", help="graphml or json. Default: by the file's extension."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write every entity and stated relation to a file."""
    with cli.open_existing() as memory:
        size = memory.graph.export(file, format, overwrite=overwrite, **filters.with_dataset(cli))
    nodes = "1 entity" if size.entities == 1 else f"{size.entities:,} entities"
    cli.show_line(size, f"exported {nodes} and {count_of(size.relations, 'relation')} to {file}")


def _show(
    cli: Invocation, result: Profile | Subgraph | Timeline | Entities, print_readable: Callable[[], None]
) -> None:
    """Print `result` as `Invocation.show` does, with a note if it may be incomplete."""
    cli.show(result, print_readable)
    if not result.complete and not cli.json:
        notify("note", "there may be more; raise --limit, or narrow the graph with --scope or --as-of")


def _print_heading(entity: Entity) -> None:
    echo((str(entity), "bold"), (f"  {count_of(entity.mentions, 'mention')}", "dim"))
    for name, value in entity.attributes.items():
        echo(f"  {name}: {value}")


def _format_period(relation: Relation) -> str:
    since = format_time(relation.since)
    return f"{since} to {format_time(relation.until)}" if relation.until else f"since {since}"


def _print_relations(relations: Iterable[Relation]) -> None:
    for relation in relations:
        first, *more = relation.evidence
        details = [_format_period(relation), *(f"{name}: {value}" for name, value in relation.attributes.items())]
        details.append(f"{first} and {len(more):,} more" if more else first)
        echo("  ", str(relation), (f"  {'  '.join(details)}", "dim"))


def _print_profile(profile: Profile) -> None:
    _print_heading(profile.entity)
    _print_relations([*profile.relations, *profile.mentioned_with])
    echo()
    print_records(profile.records)


def relate(
    cli: Invocation,
    details: StatementDetails,
    subject: Annotated[str, Argument(metavar="SUBJECT", help="An entity's name.")],
    predicate: Annotated[str, Argument(metavar="PREDICATE", help="The relation, such as works_at.")],
    target: Annotated[str | None, Argument(metavar="OBJECT", help="Another entity's name.")] = None,
    value: Annotated[str | None, Option(metavar="TEXT", help="A plain value, in place of an object.")] = None,
    subject_type: Annotated[str | None, Option(metavar="TYPE", help="The subject's type.")] = None,
    object_type: Annotated[str | None, Option(metavar="TYPE", help="The object's type.")] = None,
    attributes: Annotated[
        object, Option(metavar="JSON", help="The relation's attributes.", parser=parse_object)
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="When it stops being true.")] = None,
) -> None:
    """Add a relation between two entities, or between an entity and a value."""
    options = details.with_dataset(cli)
    options.update(value=value, subject_type=subject_type, object_type=object_type, attributes=attributes, until=until)
    with cli.open() as memory:
        saved = memory.graph.relate(subject, predicate, target, **options)
    cli.show(saved, lambda: print_saved(saved))


def end(
    cli: Invocation,
    id: RecordId,
    at: Annotated[str | None, Option(metavar="TIME", help="When it stopped. Default: now.")] = None,
) -> None:
    """Mark a relation as no longer true."""
    with cli.open_existing() as memory:
        record = cli.view(memory, use_default=False).graph.end(id, at=at)
    cli.show_line(record, f"ended {record.id}")


def merge(cli: Invocation, details: StatementDetails, name: Name, other: Other) -> None:
    """Merge two entities into one, which keeps the first name."""
    with cli.open_existing() as memory:
        saved = memory.graph.merge(name, other, **details.with_dataset(cli))
    cli.show(saved, lambda: print_saved(saved))


def split(cli: Invocation, details: StatementDetails, name: Name, other: Other) -> None:
    """Separate the second name from an entity, as an entity of its own."""
    with cli.open_existing() as memory:
        saved = memory.graph.split(name, other, **details.with_dataset(cli))
    cli.show(saved, lambda: print_saved(saved))


def build(
    cli: Invocation,
    wait: Annotated[bool, Option("--wait", help="Run the jobs now.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the records.")] = False,
) -> None:
    """Queue jobs for the LLM to extract relations from the records that it has not read yet."""
    with cli.open_existing() as memory, progress_bar("Building the graph"):
        count = memory.graph.build(dataset=cli.dataset(), wait=wait, dry_run=dry_run)
    cli.show_line({"records": count}, f"{'would queue' if dry_run else 'queued'} {count_of(count, 'record')}")


def automatic(
    cli: Invocation, state: Annotated[Literal["on", "off"], Argument(metavar="STATE", help="on or off.")]
) -> None:
    """Set whether the LLM extracts relations from each new record in a dataset."""
    with cli.open() as memory:
        found = memory.graph.automatic(state == "on", dataset=cli.dataset())
    cli.show_line(found, f"automatic reading is {state}")


def types(cli: Invocation) -> None:
    """Show a dataset's entity and relation types."""
    with cli.open_existing() as memory:
        found = memory.graph.types(dataset=cli.dataset())
    cli.show(found, lambda: _print_types(found))


def _print_types(found: GraphTypes) -> None:
    for entity in found.entities:
        echo((entity.name, "bold"), _format_attributes(entity.attributes))
    for relation in found.relations:
        subjects, objects = " | ".join(relation.subjects), " | ".join(relation.objects) or "a value"
        echo(f"{subjects} ", (relation.name, "bold"), f" {objects}", _format_attributes(relation.attributes))
    if not found.entities:
        notify("note", "no types are defined, so any are allowed")
    echo((f"automatic reading is {'on' if found.automatic else 'off'}", "dim"))


def _format_attributes(attributes: Sequence[Any]) -> str:
    return f" ({', '.join(f'{one.name}: {one.kind}' for one in attributes)})" if attributes else ""
