"""Benchmark results, and their output as Markdown tables."""

import os
import platform
from typing import NamedTuple


class Measurement(NamedTuple):
    workload: str
    details: str
    value: float
    target: float
    unit: str = "x"
    higher_is_better: bool = False

    def format_cells(self):
        is_met = self.value >= self.target if self.higher_is_better else self.value <= self.target
        value = f"{self.value:.2f}{self.unit}"
        target = f"{'at least' if self.higher_is_better else 'at most'} {self.target:g}{self.unit}"
        return self.workload, self.details, value, target, "yes" if is_met else "**no**"


def compare_durations(workload, seconds, baseline_seconds, *, max_ratio):
    details = f"{format_duration(seconds)} against {format_duration(baseline_seconds)}"
    return Measurement(workload, details, seconds / baseline_seconds, max_ratio)


def format_duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def describe_machine():
    hardware = f"{platform.machine()}, {os.cpu_count()} cores"
    return f"{hardware}, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}"


def print_table_header(*titles):
    print_table_row(*titles)
    print("|---" * len(titles) + "|")


def print_table_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
