"""What the speed benchmark does in another process: `fresh_process.py STORE`, with JSON in and out."""

import json
import re
import resource
import sys
import time
from pathlib import Path

from stores import opened


def peak_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `getrusage` would report the parent's peak if that is higher.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    """Each line in is a method and its keywords. Each line out is its time and the peak memory so far."""
    with opened(Path(sys.argv[1])) as memory:
        for line in sys.stdin:
            method, options = json.loads(line)
            start = time.perf_counter()
            getattr(memory, method)(**options)
            print(json.dumps([time.perf_counter() - start, peak_bytes()]), flush=True)


if __name__ == "__main__":
    main()
