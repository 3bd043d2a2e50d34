"""A run's results as Markdown tables, with each target met or missed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from benchmarks.rivals.workload import SIZES

NAMES = {"reverie": "Reverie", "cognee": "cognee", "mem0": "mem0", "crewai": "CrewAI", "langgraph": "LangGraph"}
RIVALS = [system for system in NAMES if system != "reverie"]
SMALL, LARGE = SIZES

RECALL_LEAD = 0.20
#: How many times as fast as each rival Reverie should be, by the kind of call and the size of the store.
SPEED_TARGETS = {
    ("recalls", SMALL): {"mem0": 5, "crewai": 5, "cognee": 20},
    ("recalls", LARGE): dict.fromkeys(RIVALS, 1),
    ("writes", SMALL): {"mem0": 1, "crewai": 3, "cognee": 100},
    ("writes", LARGE): {"mem0": 1, "crewai": 3, "cognee": 100},
}
BULK_SPEED_UP, BULK_LOSS = 1.5, 0.01
CALLS = {"recalls": "Recall", "writes": "Write"}


@dataclass(frozen=True)
class Figures:
    """A figure is None if its process was stopped before it had one."""

    results: dict[str, dict]

    def best(self, system: str, measure: str, choose: Callable = max) -> float:
        """Of all the system's ways to search."""
        return choose(scores[measure] for scores in self.results[f"{system}-score"]["searches"].values())

    def timed(self, system: str, records: int, name: str, scale: float = 1) -> float | None:
        """The median over all its processes."""
        values = [value for series in self.series(system, records, name) for value in series]
        return scale * median(values) if values else None

    def series(self, system: str, records: int, name: str) -> list[list[float]]:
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
        _table(["Measure", "Measured", "Target", "Result"], _targets(figures)),
        _table(["", *NAMES.values()], _comparison(figures)),
        *_notes(figures),
        f"The load average after each timed step was from {min(loads):.1f} to {max(loads):.1f}.",
    ]
    return "\n\n".join(parts)


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in [head, *rows])
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _targets(figures: Figures) -> Iterator[list[str]]:
    rival = max(RIVALS, key=lambda system: figures.best(system, "recall"))
    lead = figures.best("reverie", "recall") - figures.best(rival, "recall")
    title = f"LoCoMo recall@10 above the best rival, {NAMES[rival]}"
    yield [title, f"{lead:+.3f}", f"≥ {RECALL_LEAD:.2f}", _verdict(lead >= RECALL_LEAD)]

    for (calls, records), targets in SPEED_TARGETS.items():
        for rival, target in targets.items():
            title = f"{CALLS[calls]} speed against {NAMES[rival]}, {records:,} records"
            ours, theirs = figures.ms("reverie", records, calls), figures.ms(rival, records, calls)
            if ours and theirs:
                yield [title, f"{number(theirs / ours)}×", f"≥ {target}×", _verdict(theirs / ours >= target)]
            else:
                yield [title, "stopped", f"≥ {target}×", "unknown"]
    tokens = max(figures.timed("reverie", records, "tokens") for records in SIZES)
    yield ["LLM tokens for a default write", number(tokens), "0", _verdict(not tokens)]

    ours, theirs = (median(figures.results["cold"][system]) for system in ("reverie", "mem0"))
    measured = f"{ours / theirs:.2f}× ({ours:.2f} / {theirs:.2f} s)"
    yield ["A cold `reverie recall` against `import mem0`, time", measured, "≤ 1×", _verdict(ours <= theirs)]

    ours, plain = figures.results["bulk"]["reverie"], figures.results["bulk"]["plain"]
    gain, loss = ours["rate"] / plain["rate"], plain["recall"] - ours["recall"]
    measured = f"{gain:.2f}× ({ours['rate']:.0f} / {plain['rate']:.0f} texts a second)"
    yield ["Bulk embedding against float32 ONNX", measured, f"≥ {BULK_SPEED_UP}×", _verdict(gain >= BULK_SPEED_UP)]
    measured = f"{loss:.3f} ({ours['recall']:.3f} against {plain['recall']:.3f})"
    yield ["Recall that this loses", measured, f"< {BULK_LOSS}", _verdict(loss < BULK_LOSS)]
    ours, plain = (figures.results["precision"][name] for name in ("int8", "float32"))
    measured, met = f"{plain - ours:.3f} ({ours:.3f} against {plain:.3f})", plain - ours < BULK_LOSS
    yield ["Recall that int8 loses with the default model", measured, f"< {BULK_LOSS}", _verdict(met)]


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
