"""The table of commands. To add one, write a function in `commands/` and list it here."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, cast

import typer
from typer.core import TyperGroup, TyperOption

from reverie.cli.commands import (
    access,
    admin,
    demo,
    evals,
    graph,
    ingest,
    jobs,
    learning,
    profile,
    recall,
    records,
    runs,
    server,
    sessions,
    transfer,
    write,
)
from reverie.cli.invocation import Invocation
from reverie.cli.options import expand_groups

#: Commands by the heading that `--help` lists them under.
Sections = dict[str, list["Callable[..., None] | _Group"]]


class _Group(NamedTuple):
    """A command that has subcommands, such as `reverie runs`."""

    name: str
    help: str
    sections: Sections


_GRAPH: Sections = {
    "Explore": [graph.entity, graph.neighbours, graph.path, graph.timeline, graph.entities, graph.export],
    "Edit": [graph.relate, graph.end, graph.merge, graph.split, graph.build, graph.automatic, graph.types],
}
_RUNS: Sections = {
    "Inspect": [runs.list_runs, runs.show, runs.waiting, runs.checkpoints, evals.stats],
    "Reply": [runs.approve, runs.reject, runs.answer, runs.settle],
    "End and erase": [runs.cancel, runs.forget, runs.prune],
}
_ACCESS: Sections = {
    "Rights": [access.grant, access.revoke, access.grants],
    "Users and groups": [access.users, access.groups, access.add_member, access.remove_member, access.remove_group],
}
_KEYS: Sections = {"Commands": [access.create_key, access.list_keys, access.revoke_key]}
_EVALS: Sections = {"Commands": [evals.scenarios, evals.retrieval, evals.facts, evals.chats, evals.procedures]}
_COMMANDS: Sections = {
    "Remember and recall": [
        write.remember,
        ingest.ingest,
        recall.recall,
        profile.context,
        profile.profile,
        recall.answer,
        recall.feedback,
        recall.diagnose,
    ],
    "Browse": [
        records.get,
        records.list_records,
        records.datasets,
        records.tree,
        records.stats,
        sessions.sessions,
        _Group("graph", "Explore and edit the graph of entities and relations.", _GRAPH),
    ],
    "Correct and erase": [write.update, records.history, write.restore, write.forget],
    "Keep facts up to date": [records.conflicts, records.resolve, write.extract, write.improve, write.policy],
    "Run agents": [
        learning.briefing,
        learning.procedures,
        _Group(
            "runs", "Inspect runs and reply to waiting ones. A run resumes only when its program reopens it.", _RUNS
        ),
    ],
    "Maintain a store": [admin.flush, jobs.jobs, jobs.worker, admin.compact, admin.reembed, admin.doctor],
    "Copy a store": [transfer.export, transfer.load, admin.backup],
    "Serve and share": [
        server.ui,
        server.serve,
        server.mcp,
        _Group("access", "Share datasets with users and groups.", _ACCESS),
        _Group("keys", "Create and revoke the API keys that a server accepts.", _KEYS),
    ],
    "Try and measure": [demo.demo, _Group("eval", "Measure Reverie on labelled data.", _EVALS)],
}
#: Every other command is named after its function.
_NAMES: dict[Callable[..., None], str] = {
    records.list_records: "list",
    runs.list_runs: "list",
    access.create_key: "create",
    access.list_keys: "list",
    access.revoke_key: "revoke",
}
_HELP_FLAGS = ["--help", "-h"]


@lru_cache
def build(only: str | None = None) -> TyperGroup:
    """Return the root command. If `only` names a command, leave out the others, which are slow for Typer to build."""
    app = _make_app(_root, _COMMANDS)
    commands = [command for command in app.registered_commands if command.name == only]
    groups = [group for group in app.registered_groups if group.name == only]
    if commands or groups:
        app.registered_commands, app.registered_groups = commands, groups
    root = cast(TyperGroup, typer.main.get_command(app))
    _hide_flag_types(root)
    return root


def _make_app(callback: Callable[..., None], sections: Sections) -> typer.Typer:
    """Return a Typer app with these commands. The parameters of `callback` are the options before a command's name."""
    settings = {"help_option_names": _HELP_FLAGS}
    app = typer.Typer(callback=expand_groups(callback), add_completion=False, context_settings=settings)
    for heading, commands in sections.items():
        for command in commands:
            if isinstance(command, _Group):
                group = _make_app(_group, command.sections)
                app.add_typer(group, name=command.name, help=command.help, rich_help_panel=heading)
                continue
            name = _NAMES.get(command, command.__name__.replace("_", "-"))
            # Typer keeps a docstring's line breaks, which would wrap badly on a narrower terminal.
            paragraphs = [" ".join(paragraph.split()) for paragraph in (command.__doc__ or "").split("\n\n")]
            app.command(name, help="\n\n".join(paragraphs), rich_help_panel=heading)(expand_groups(command))
    return app


def _hide_flag_types(command: Any) -> None:
    """Stop Typer's help from showing `<bool>` after each flag, as if the flag took a value."""
    for option in command.get_params(typer.Context(command, help_option_names=_HELP_FLAGS)):
        if isinstance(option, TyperOption) and option.is_flag:
            option.metavar = ""
    for child in getattr(command, "commands", {}).values():
        _hide_flag_types(child)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"reverie {version('reverie')}")
        raise typer.Exit


def _root(
    cli: Invocation,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Memory for AI agents. Start with 'reverie demo'."""


def _group(cli: Invocation) -> None:
    """Accept the global options between a group's name and its subcommand's."""
