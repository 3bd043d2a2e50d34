"""Time and peak memory of reading a file, and one ten times as large: python benchmarks/reading.py [MEGABYTES]"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from reverie._documents.model import Document
from reverie._documents.reader import read

#: Each file's name, first line and repeated text, where N is a counter.
FILES = [
    ("prose.txt", "", "Pump N was checked on Monday. Its seal is worn, and a new one is on order from the depot.\n\n"),
    ("one-line.txt", "", "Pump N was checked on Monday. "),
    (
        "notes.md",
        "# Pumps\n",
        "## Pump N\n\nIt was checked on Monday. Its seal is worn, and a new one is on order.\n\n",
    ),
    ("table.csv", "id,site,note\n", 'N,North depot,"The seal is worn, and a new one is on order"\n'),
    ("records.jsonl", "", '{"id": N, "site": "North depot", "note": "The seal is worn, and a new one is on order"}\n'),
]


def measure(path):
    start = time.process_time()
    with path.open("rb") as stream:
        count = sum(1 for _ in read(Document(stream, path.name)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return count, time.process_time() - start, peak


def main(megabytes):
    print("| File | MB | Parts | CPU seconds | Peak MB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, first, repeated in FILES:
            for size in (megabytes, 10 * megabytes):
                path = Path(folder, name)
                with path.open("w") as file:
                    file.write(first)
                    count = int(size * 2**20 / (len(repeated) + 6))
                    file.writelines(repeated.replace("N", f"{number:07}", 1) for number in range(count))
                with ProcessPoolExecutor(1) as fresh:
                    parts, seconds, peak = fresh.submit(measure, path).result()
                print(f"| {name} | {size:g} | {parts:,} | {seconds:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
