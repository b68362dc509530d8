"""What the benchmarks share: the cost of a process, and Markdown tables. Peers come from tests/interop/installs.py."""

from pathlib import Path

import psutil


def cpu_seconds(*pids):
    """Of these processes and their threads, without their children."""
    try:
        stats = [stat for pid in pids for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        if stats:
            return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e9  # finer than clock ticks
    except OSError:
        pass
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def resident_mib(*pids):
    return sum(psutil.Process(pid).memory_info().rss for pid in pids) / 2**20


def table(title, header, rows):
    def cell(value):
        if isinstance(value, int | float):
            return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.1f}"
        return str(value)

    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
