"""The time and memory of a Python process, with all that it starts. Linux only."""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def memory_below(pid: int) -> int:
    """In kB."""
    total = 0
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(memory_below(int(child)) for child in children.read_text().split())
    return total


def measure(*words: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds (without Ray's workers, which nobody waits for) and peak GB."""
    began, cpu, peak = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, *map(str, words)], stdout=log, stderr=log)
        while process.returncode is None:
            peak = max(peak, memory_below(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read())
    return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, peak / 1e6
