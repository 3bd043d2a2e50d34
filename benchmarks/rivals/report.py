"""Format the results of a comparison with other systems as Markdown tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from statistics import median

from benchmarks.rivals.workload import SIZES

NAMES = {"reverie": "Reverie", "cognee": "cognee", "mem0": "mem0", "crewai": "CrewAI", "langgraph": "LangGraph"}
RIVALS = [system for system in NAMES if system != "reverie"]
SMALL, LARGE = SIZES
CALLS = {"recalls": "Recall", "writes": "Write"}


@dataclass(frozen=True)
class Figures:
    """The results of a comparison, by step. A figure is None if its process was stopped before measuring it."""

    results: dict[str, dict]

    def best(self, system: str, measure: str, choose: Callable = max) -> float:
        """Return the system's best score for `measure`, among all its search modes."""
        return choose(scores[measure] for scores in self.results[f"{system}-score"]["searches"].values())

    def timed(self, system: str, records: int, name: str, scale: float = 1) -> float | None:
        """Return the median of the measurement `name` over all the system's processes, times `scale`."""
        values = [value for series in self.series(system, records, name) for value in series]
        return scale * median(values) if values else None

    def series(self, system: str, records: int, name: str) -> list[list[float]]:
        """Return the values of the measurement `name`, in one list for each of the system's processes."""
        steps = [result for step, result in self.results.items() if step.startswith(f"{system}-time-{records}-")]
        return [step[name] if isinstance(step[name], list) else [step[name]] for step in steps if name in step]

    def ms(self, system: str, records: int, calls: str) -> float | None:
        return self.timed(system, records, calls, 1000)


def number(value: float | None) -> str:
    if value is None:
        return "stopped"
    return f"{value:.1f}" if 0 < value < 100 else f"{value:,.0f}"


def tables(figures: Figures) -> str:
    timed = [result for name, result in figures.results.items() if "-time-" in name or name in ("cold", "bulk")]
    loads = [result["load_average"] for result in timed]
    parts = [
        _table(["Measure", "Measured"], _ratios(figures)),
        _table(["", *NAMES.values()], _comparison(figures)),
        *_notes(figures),
        f"The load average after each timed step was from {min(loads):.1f} to {max(loads):.1f}.",
    ]
    return "\n\n".join(parts)


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in [head, *rows])
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def _ratios(figures: Figures) -> Iterator[list[str]]:
    """Yield the rows that compare Reverie with one rival, or with a plainer way to embed."""
    rival = max(RIVALS, key=lambda system: figures.best(system, "recall"))
    lead = figures.best("reverie", "recall") - figures.best(rival, "recall")
    yield [f"LoCoMo recall@10 above the best rival, {NAMES[rival]}", f"{lead:+.3f}"]

    for calls, records, rival in product(CALLS, SIZES, RIVALS):
        title = f"{CALLS[calls]} speed against {NAMES[rival]}, {records:,} records"
        ours, theirs = figures.ms("reverie", records, calls), figures.ms(rival, records, calls)
        yield [title, f"{number(theirs / ours)}×" if ours and theirs else "stopped"]
    tokens = max(figures.timed("reverie", records, "tokens") for records in SIZES)
    yield ["LLM tokens for a default write", number(tokens)]

    ours, theirs = (median(figures.results["cold"][system]) for system in ("reverie", "mem0"))
    yield ["A cold `reverie recall` against `import mem0`, time", f"{ours / theirs:.2f}× ({ours:.2f} / {theirs:.2f} s)"]

    ours, plain = figures.results["bulk"]["reverie"], figures.results["bulk"]["plain"]
    gain, loss = ours["rate"] / plain["rate"], plain["recall"] - ours["recall"]
    measured = f"{gain:.2f}× ({ours['rate']:.0f} / {plain['rate']:.0f} texts a second)"
    yield ["Bulk embedding against float32 ONNX", measured]
    yield ["Recall that this loses", f"{loss:.3f} ({ours['recall']:.3f} against {plain['recall']:.3f})"]
    ours, plain = (figures.results["precision"][name] for name in ("int8", "float32"))
    yield ["Recall that int8 loses with the default model", f"{plain - ours:.3f} ({ours:.3f} against {plain:.3f})"]


def _comparison(figures: Figures) -> Iterator[list[str]]:
    def row(title: str, cell: Callable[[str], str]) -> list[str]:
        return [title, *map(cell, NAMES)]

    def timed(title: str, records: int, name: str, scale: float = 1) -> list[str]:
        return row(title, lambda system: number(figures.timed(system, records, name, scale)))

    def step(name: str, field: str, form: Callable = str) -> Callable[[str], str]:
        return lambda system: form(figures.results[f"{system}-{name}"][field])

    def megabytes(count: int) -> str:
        return number(count / 1e6)

    yield row("Version", step("install", "version"))
    yield row("LoCoMo recall@10", lambda system: f"{figures.best(system, 'recall'):.3f}")
    yield row("Stale fact above its update", lambda system: f"{figures.best(system, 'stale', min):.0%}")
    yield row("Neither of the two found", lambda system: f"{figures.best(system, 'absent', min):.0%}")
    yield row("Older fact that still holds comes first", lambda system: f"{figures.best(system, 'kept'):.0%}")
    for calls, title in CALLS.items():
        for records in SIZES:
            yield timed(f"{title} at {records:,} records, ms", records, calls, 1000)
    yield timed("LLM prompt tokens for a write", SMALL, "tokens")
    yield timed(f"Start to first result at {LARGE:,} records, s", LARGE, "start")
    yield timed(f"Peak memory at {LARGE:,} records, MB", LARGE, "peak_bytes", 1e-6)
    yield row(f"Disk at {LARGE:,} records, MB", step(f"load-{LARGE}", "bytes", megabytes))
    yield row("Packages installed", step("install", "packages"))
    yield row("Their size, MB", step("install", "bytes", megabytes))


def _notes(figures: Figures) -> Iterator[str]:
    for system, name in NAMES.items():
        if len(searches := figures.results[f"{system}-score"]["searches"]) > 1:
            each = (f"`{way}` {got['recall']:.3f} and {got['stale']:.0%}" for way, got in searches.items())
            yield f"{name}'s recall and stale rate by search: {'; '.join(each)}."
    milliseconds, tokens = figures.ms("reverie_llm", SMALL, "writes"), figures.timed("reverie_llm", SMALL, "tokens")
    yield f"Given the LLM, Reverie's write takes {number(milliseconds)} ms and {number(tokens)} prompt tokens."
    milliseconds = figures.ms("crewai_default", SMALL, "recalls")
    yield f"CrewAI's default recall, which writes access times, takes {number(milliseconds)} ms at {SMALL} records."
    medians = {name: [*map(median, figures.series(system, SMALL, "recalls"))] for system, name in NAMES.items()}
    each = (f"{name} {number(1000 * min(own))} to {number(1000 * max(own))}" for name, own in medians.items() if own)
    yield f"A process's median recall at {SMALL} records, in ms: {', '.join(each)}."
    gain = figures.results["bulk"]["reverie"]["rate"] / figures.results["bulk"]["sorted"]["rate"]
    yield f"Against batches sorted by length, bulk embedding is {gain:.2f}×."
    for calls in CALLS:
        counts = [
            f"{name} {' and '.join(str(sum(map(len, figures.series(system, n, calls)))) for n in SIZES)}"
            for system, name in NAMES.items()
        ]
        yield f"Timed {calls} at each size: {', '.join(counts)}."
