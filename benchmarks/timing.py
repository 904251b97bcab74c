"""Wall-clock timers."""

import time
from statistics import median


def measure_seconds(function, *arguments, **options):
    start_time = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_time


def measure_medians(repeat_count, *functions):
    """Return each function's median duration. The calls are interleaved, so load spikes affect all alike."""
    rounds = [[measure_seconds(function) for function in functions] for _ in range(repeat_count)]
    return [median(durations) for durations in zip(*rounds, strict=True)]
