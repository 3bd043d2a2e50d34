"""Showing what Reverie does: `demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from rich.text import Text
from typer import Option

from reverie.cli import demo_story, display
from reverie.cli.commands.ui import NoBrowser, explore
from reverie.cli.invocation import Invocation
from reverie.cli.parsing import UsageError
from reverie.cli.terminal import console, notice, print_json, say, visible


def demo(
    run: Invocation,
    ui: Annotated[bool, Option("--ui", help="Open the explorer on the demo's store.")] = False,
    no_browser: NoBrowser = False,
) -> None:
    """Watch an assistant remember, correct and forget, on a scratch store.

    Every result comes from the real engine. Your own store is not touched.
    """
    run.refuse_dataset("the demo makes its own datasets")
    if run.url is not None:
        raise UsageError("--url does not apply: the demo runs on a scratch store")
    if no_browser and not ui:
        raise UsageError("--no-browser applies only with --ui")
    with TemporaryDirectory(prefix="reverie-demo-") as folder:
        if ui:
            _explore(run, Path(folder), no_browser)
            return
        scenes = demo_story.tell(Path(folder), run.embedder)
        if run.json:
            print_json(list(scenes))
            return
        for number, scene in enumerate(scenes, 1):
            _show(number, scene)
    say(("Now try your own:", "bold"))
    say('  reverie remember "The spare key is with Marta on the third floor."')
    say('  reverie recall "How do I get in if I am locked out?"')
    say("Or look through this story in your browser: reverie demo --ui")


def _explore(run: Invocation, folder: Path, no_browser: bool) -> None:
    import reverie.server  # noqa: F401 (a missing extra is reported before the wait, not after it)
    from reverie.cli.showcase import furnish

    notice("note", "filling a scratch store")
    list(demo_story.tell(folder, run.embedder))
    furnish(folder / demo_story.STORE, run.embedder)
    with run.open(url=folder / demo_story.STORE, user=None, llm=False) as memory:
        explore(run, memory, no_browser=no_browser)


def _show(number: int, scene: demo_story.Scene) -> None:
    out = console()
    display.wrapped(out, Text(scene.title, "bold"), Text(f"{number}. ", "bold"))
    for step in scene.steps:
        display.wrapped(out, Text(step.call, "cyan"), "   ")
        for line in step.result:
            display.wrapped(out, Text(visible(line)), Text("     > ", "dim"))
    out.print()
