"""The table of commands. To add one, write a function in `commands/` and list it here."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup, TyperOption

from reverie.cli.commands import (
    access,
    admin,
    evals,
    evals_facts,
    evals_procedures,
    evals_scenarios,
    graph,
    ingest,
    jobs,
    learning,
    recall,
    records,
    runs,
    server,
    sessions,
    transfer,
    write,
)
from reverie.cli.invocation import Invocation
from reverie.cli.options import spread

Verbs = dict[str, Callable[..., None]]

_HELP = ["--help", "-h"]

_EVERYDAY: Verbs = {
    "remember": write.remember,
    "ingest": ingest.ingest,
    "recall": recall.recall,
    "answer": recall.answer,
    "feedback": recall.feedback,
    "diagnose": recall.diagnose,
    "get": records.get,
    "list": records.list_records,
}
_CHANGES: Verbs = {
    "update": records.update,
    "history": records.history,
    "restore": records.restore,
    "forget": write.forget,
}
_TRUTH: Verbs = {
    "conflicts": records.conflicts,
    "resolve": records.resolve,
    "extract": write.extract,
    "improve": write.improve,
    "procedures": learning.procedures,
    "policy": write.policy,
}
_STORE: Verbs = {
    "datasets": records.datasets,
    "sessions": sessions.sessions,
    "tree": records.tree,
    "stats": records.stats,
    "flush": admin.flush,
    "jobs": jobs.jobs,
    "worker": jobs.worker,
    "compact": admin.compact,
    "reembed": admin.reembed,
}
_MOVING: Verbs = {
    "export": transfer.export,
    "load": transfer.load,
    "backup": transfer.backup,
    "doctor": transfer.doctor,
}
_EVALS: Verbs = {
    "scenarios": evals_scenarios.scenarios,
    "retrieval": evals.retrieval,
    "facts": evals_facts.facts,
    "procedures": evals_procedures.evaluate,
}


@lru_cache
def build(only: str | None = None) -> TyperGroup:
    """The commands, or just the one that `only` names: Typer takes longer to make them all than most take to run."""
    app = _declared()
    commands = [command for command in app.registered_commands if command.name == only]
    groups = [group for group in app.registered_groups if group.name == only]
    if commands or groups:
        app.registered_commands, app.registered_groups = commands, groups
    root = cast(TyperGroup, typer.main.get_command(app))
    _hide_types_of_flags(root)
    return root


def _declared() -> typer.Typer:
    app = _group(_reverie)
    _add(app, _EVERYDAY, "Remember and recall")
    knowledge = _group(graph.graph)
    _add(knowledge, graph.VERBS, "Explore")
    _add(knowledge, graph.EDIT_VERBS, "Edit")
    app.add_typer(knowledge, name="graph", rich_help_panel="Remember and recall")
    _add(app, _CHANGES, "Correct and erase")
    _add(app, _TRUTH, "Keep it true")
    _add(app, {"briefing": learning.briefing}, "Run agents")
    workflows = _group(runs.runs)
    _add(workflows, runs.VERBS | {"stats": runs.stats}, "Commands")
    app.add_typer(workflows, name="runs", rich_help_panel="Run agents")
    _add(app, _STORE, "Look after a store")
    _add(app, _MOVING, "Move and check")
    sharing = _group(access.access)
    _add(sharing, access.VERBS, "Commands")
    app.add_typer(sharing, name="access", rich_help_panel="Look after a store")
    _add(app, {"ui": server.ui, "serve": server.serve, "mcp": server.mcp}, "Serve")
    secrets = _group(access.keys)
    _add(secrets, access.KEY_VERBS, "Commands")
    app.add_typer(secrets, name="keys", rich_help_panel="Serve")
    _add(app, {"demo": server.demo}, "Try and measure")
    evals = _group(_eval)
    _add(evals, _EVALS, "Commands")
    app.add_typer(evals, name="eval", rich_help_panel="Try and measure")
    return app


def _group(callback: Callable[..., None]) -> typer.Typer:
    settings = {"help_option_names": _HELP}
    return typer.Typer(callback=spread(callback), add_completion=False, context_settings=settings)


def _add(group: typer.Typer, verbs: Verbs, section: str) -> None:
    for name, verb in verbs.items():
        # Typer keeps a docstring's line breaks, which would wrap badly on a narrower terminal.
        paragraphs = [" ".join(paragraph.split()) for paragraph in (verb.__doc__ or "").split("\n\n")]
        group.command(name, help="\n\n".join(paragraphs), rich_help_panel=section)(spread(verb))


def _hide_types_of_flags(command: Any) -> None:
    """Typer's help shows `<bool>` after a flag, as if it took a value."""
    for option in command.get_params(typer.Context(command, help_option_names=_HELP)):
        if isinstance(option, TyperOption) and option.is_flag:
            option.metavar = ""
    for child in getattr(command, "commands", {}).values():
        _hide_types_of_flags(child)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"reverie {version('reverie')}")
        raise typer.Exit


def _reverie(
    run: Invocation,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Memory for AI agents. Start with 'reverie demo'."""


def _eval(run: Invocation) -> None:
    """Measure Reverie on a labelled set."""
