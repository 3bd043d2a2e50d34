"""Showing what Reverie does: `demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rich.text import Text

from reverie.cli import display, story
from reverie.cli.invocation import Invocation
from reverie.cli.parsing import UsageError
from reverie.cli.terminal import console, print_json, say, visible


def demo(run: Invocation) -> None:
    """Watch an assistant remember, correct and forget, on a scratch store.

    Every result comes from the real engine. Your own store is not touched.
    """
    run.refuse_dataset("the demo makes its own datasets")
    if run.url is not None:
        raise UsageError("--url does not apply: the demo runs on a scratch store")
    with TemporaryDirectory(prefix="reverie-demo-") as folder:
        scenes = story.tell(Path(folder), run.embedder)
        if run.json:
            print_json(list(scenes))
            return
        for number, scene in enumerate(scenes, 1):
            _show(number, scene)
    say(("Now try your own:", "bold"))
    say('  reverie remember "The spare key is with Marta on the third floor."')
    say('  reverie recall "How do I get in if I am locked out?"')


def _show(number: int, scene: story.Scene) -> None:
    out = console()
    display.wrapped(out, Text(scene.title, "bold"), Text(f"{number}. ", "bold"))
    for step in scene.steps:
        display.wrapped(out, Text(step.call, "cyan"), "   ")
        for line in step.result:
            display.wrapped(out, Text(visible(line)), Text("     > ", "dim"))
    out.print()
