"""What the speed runs share: clocks, a memory gauge and the result table."""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
WORK = ROOT / "perf" / "work"  # large inputs and outputs; git ignores it
DR_MODELS = Path(sys.executable).with_name("dr-models")

T = TypeVar("T")


def timed(call: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The least wall-clock seconds over `repeats` calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


@dataclass(frozen=True)
class Usage:
    seconds: float
    private_gb: float  # peak over the process and its children; mapped files are not private


def run_process(*command: object, cwd: Path | None = None) -> Usage:
    """Run a command to its end, sampling its memory every 20 ms."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([str(word) for word in command], cwd=cwd, stdout=subprocess.DEVNULL)
    family, looks = [process], itertools.count(1)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            if next(looks) % 25 == 0:  # finding children is slow
                family = [process, *process.children(recursive=True)]
            memories = [member.memory_info() for member in family]
            peak = max(peak, sum(memory.rss - memory.shared for memory in memories))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.perf_counter() - start, peak / 1e9)


def print_table(title: str, rows: Sequence[dict[str, Any]]) -> None:
    """Print rows as a Markdown table."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        cells = (row.get(name, "") for name in columns)
        print(f"| {' | '.join(f'{c:.4g}' if isinstance(c, float) else str(c) for c in cells)} |", flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Run the parts named on the command line, or all of them."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(by_name))
    names = parser.parse_args().parts or list(by_name)
    WORK.mkdir(exist_ok=True)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start", flush=True)
    for name in names:
        by_name[name]()
