"""A run's main figures as an SVG of small bar charts."""

from collections.abc import Callable, Iterator

from benchmarks.rivals.report import LARGE, NAMES, SMALL, Figures, number

COLUMNS, WIDTH, HEIGHT, MARGIN = 3, 300, 170, 16
LABEL, LONGEST_BAR, ROW = 76, 150, 22
OURS, THEIRS, INK, FAINT = "#2563eb", "#9ca3af", "#111827", "#4b5563"


def draw(figures: Figures) -> str:
    def each(figure: Callable[[str], float | None]) -> dict[str, float | None]:
        return {system: figure(system) for system in NAMES}

    def times(title: str, records: int, calls: str) -> tuple:
        return f"{title} at {records:,} records", "ms, lower is better", each(lambda s: figures.ms(s, records, calls))

    panels = [
        ("LoCoMo recall@10", "%, higher is better", each(lambda s: 100 * figures.best(s, "recall"))),
        times("Recall", SMALL, "recalls"),
        times("Write", SMALL, "writes"),
        ("Stale fact above its update", "%, lower is better", each(lambda s: 100 * figures.best(s, "stale", min))),
        times("Recall", LARGE, "recalls"),
        times("Write", LARGE, "writes"),
    ]
    width, height = COLUMNS * WIDTH + MARGIN, len(panels) // COLUMNS * HEIGHT + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="12" fill="{INK}">',
        "<title>Reverie beside cognee, mem0, CrewAI and LangGraph</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for n, panel in enumerate(panels):
        row, column = divmod(n, COLUMNS)
        lines += [f'<g transform="translate({MARGIN + column * WIDTH} {MARGIN + row * HEIGHT})">', *_panel(*panel)]
        lines.append("</g>")
    return "\n".join([*lines, "</svg>\n"])


def _panel(title: str, unit: str, values: dict[str, float | None]) -> Iterator[str]:
    """Bars start at zero and are linear, each panel on its own scale."""
    yield f'<text y="12" font-size="14" font-weight="600">{title}</text>'
    yield f'<text y="29" fill="{FAINT}">{unit}</text>'
    most = max(value or 0 for value in values.values()) or 1
    for n, (system, value) in enumerate(values.items()):
        top, length = 40 + n * ROW, max(1, LONGEST_BAR * value / most) if value else 0
        colour, weight = (OURS, 600) if system == "reverie" else (THEIRS, 400)
        yield f'<text y="{top + 12}" font-weight="{weight}">{NAMES[system]}</text>'
        yield f'<rect x="{LABEL}" y="{top}" width="{length:.1f}" height="16" fill="{colour}"/>'
        yield f'<text x="{LABEL + length + 6:.1f}" y="{top + 12}" font-weight="{weight}">{number(value)}</text>'
