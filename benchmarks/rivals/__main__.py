"""Measure Reverie, cognee, mem0, CrewAI's memory and LangGraph's SQLite store side by side, on Linux.

    python -m benchmarks.rivals locomo.jsonl.gz fact-pairs.jsonl --work rivals --chart docs/rivals.svg

Each step's result is a file in WORK/results. A run that was stopped carries on: delete a file to do its step again.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.rivals import chart, report
from benchmarks.rivals.run import Run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("conversations", type=Path, help="a retrieval set of dated messages, such as LoCoMo")
    parser.add_argument("pairs", type=Path, help="pairs of facts, as `reverie eval facts` reads them")
    parser.add_argument("--work", type=Path, required=True, help="a folder for environments, stores and results")
    parser.add_argument("--python", default=sys.executable, help="a Python 3.11 that can load SQLite extensions")
    parser.add_argument("--chart", type=Path, help="where to write the SVG chart; by default in the work folder")
    parser.add_argument("--prepare", action="store_true", help="stop before the steps that need a quiet machine")
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    run = Run(arguments.conversations, arguments.pairs, arguments.work.absolute())
    run.prepare(arguments.python)
    if not arguments.prepare:
        run.time()
        figures = report.Figures(run.results)
        print(report.tables(figures))
        (arguments.chart or arguments.work / "rivals.svg").write_text(chart.draw(figures), encoding="utf-8")


if __name__ == "__main__":
    main()
