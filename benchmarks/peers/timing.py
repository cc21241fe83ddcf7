import time
from collections.abc import Callable

SPAN_S = 2.0


def per_second(work: Callable[[], int]) -> float:
    """Repeats `work`, which returns how many steps it made, after one call to warm up."""
    work()
    steps, started = 0, time.perf_counter()
    while (spent_s := time.perf_counter() - started) < SPAN_S:
        steps += work()
    return steps / spent_s
