"""How long the explorer's views take to appear on a large store: python benchmarks/explorer.py [RECORDS]"""

import random
import shutil
import statistics
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from reverie import Memory

REPEATS = 5
SYLLABLES = ["ka", "lo", "mi", "ra", "ten", "vo", "sha", "dun", "pe", "zor", "bi", "nal"]
NAMES = ["".join(parts).title() for parts in product(SYLLABLES, repeat=3)]
HUB = "Initech"


def fill(store, records):
    """A fifth of the records name one company, which is the graph's hardest case."""
    chance = random.Random(0)
    people = [f"{chance.choice(NAMES)} {chance.choice(NAMES)}" for _ in range(records // 5)]
    notes = []
    for number, person in enumerate(people):
        texts = [f"works at {HUB}", f"lives in {chance.choice(NAMES[:200])}", f"uses {chance.choice(NAMES[200:])}"]
        texts += [f"reports to {chance.choice(people)}", f"manages {chance.choice(people)}"]
        notes += [{"text": f"{person} {text}.", "scope": f"/teams/{number % 100}"} for text in texts]
    with Memory(store, embedder="hash") as memory:
        memory.remember_many(notes, kind="passage")
    return people[0]


def time_view(page, view):
    page.evaluate("location.hash = 'nowhere'")
    page.get_by_text("There is no such page").wait_for()
    started = time.perf_counter()
    page.evaluate("(view) => (location.hash = view)", view)
    page.locator("a.stored").first.wait_for()
    return (time.perf_counter() - started) * 1000


def main(records):
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        person = fill(store := Path(folder) / "store.db", records)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = [sys.executable, "-m", "reverie.cli", "ui", "--url", store, "--no-browser"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
            try:
                page.goto(ui.stdout.readline().split()[-1])
                page.locator("a.stored").first.wait_for()
                print(f"from the command to the first page: {time.perf_counter() - started:.1f} s")
                views = ["records", f"records?containing={person}", f"search?q=Where does {person} live?", "graph"]
                for view in [*views, f"graph?entity={HUB}", f"graph?entity={person}"]:
                    times = [time_view(page, view) for _ in range(REPEATS)]
                    print(f"{view:52} first {times[0]:5.0f} ms, median {statistics.median(times):5.0f} ms")
            finally:
                ui.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
