"""Per-clip work on all cores. Decoders, FFTs and matrix products release the GIL, so threads are enough."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_all_cores(
    work: Callable[[Item], Result], items: Sequence[Item], tick: Callable[[], object] = lambda: None
) -> list[Result]:
    """`work` of each item, in order; `tick` is called once per result."""
    results = []
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(cpu_count()) as pool:
        try:
            # The first item goes alone, so that lazy imports and filter banks are not raced for.
            for share in (items[:1], items[1:]):
                for result in pool.map(work, share):
                    results.append(result)
                    tick()
        finally:
            pool.shutdown(cancel_futures=True)
    return results
