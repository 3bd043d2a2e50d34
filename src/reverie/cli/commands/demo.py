"""The `demo` command. The story that it plays is in demo_story.py."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Option

from reverie.cli.commands.server import NoBrowser, serve_explorer
from reverie.cli.display import print_wrapped
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import console, echo, escape, notify, print_json

if TYPE_CHECKING:
    from reverie.cli.demo_story import Scene


def demo(
    cli: Invocation,
    ui: Annotated[bool, Option("--ui", help="Open the explorer on the demo's store.")] = False,
    no_browser: NoBrowser = False,
) -> None:
    """Watch an assistant remember, correct and forget, on a temporary store.

    Every result is real. Your own store is not touched.
    """
    cli.refuse_dataset("the demo makes its own datasets")
    if cli.url is not None:
        raise UsageError("--url does not apply: the demo runs on a scratch store")
    if no_browser and not ui:
        raise UsageError("--no-browser applies only with --ui")
    with TemporaryDirectory(prefix="reverie-demo-") as folder:
        if ui:
            _explore(cli, Path(folder), no_browser)
            return
        from reverie.cli import demo_story  # It loads NumPy, which most commands do not need.

        scenes = demo_story.play(Path(folder), cli.embedder)
        if cli.json:
            print_json(list(scenes))
            return
        for number, scene in enumerate(scenes, 1):
            _print_scene(number, scene)
    echo(("Now try your own:", "bold"))
    echo('  reverie remember "The spare key is with Marta on the third floor."')
    echo('  reverie recall "How do I get in if I am locked out?"')
    echo("Or look through this story in your browser: reverie demo --ui")


def _explore(cli: Invocation, folder: Path, no_browser: bool) -> None:
    import reverie.server  # noqa: F401 (reports a missing extra before the store is filled)
    from reverie.cli import demo_story

    notify("note", "filling a scratch store")
    list(demo_story.play(folder, cli.embedder))
    demo_story.add_explorer_data(folder / demo_story.STORE, cli.embedder)
    with cli.open(url=folder / demo_story.STORE, user=None, llm=False) as memory:
        serve_explorer(cli, memory, no_browser=no_browser)


def _print_scene(number: int, scene: "Scene") -> None:
    out = console()
    print_wrapped(out, Text(scene.title, "bold"), Text(f"{number}. ", "bold"))
    for step in scene.steps:
        print_wrapped(out, Text(step.call, "cyan"), "   ")
        for line in step.result:
            print_wrapped(out, Text(escape(line)), Text("     > ", "dim"))
    out.print()
