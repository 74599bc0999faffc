"""Per-clip work on all cores. Decoders, FFTs and matrix products release the GIL, so threads are enough."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController


def cores() -> int:
    """As many as this process may use: affinity, container quotas and `LOKY_MAX_CPU_COUNT` all count."""
    from joblib import cpu_count  # one clip does without this import

    return cpu_count()


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def on_all_cores[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], tick: Callable[[], object] = lambda: None
) -> list[Result]:
    """`work` of each item, in order; `tick` is called once per result."""
    results = []
    with _thread_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores() if items[1:] else 1) as pool:
        try:
            for result in (pool.map if items[1:] else map)(work, items):  # a thread costs as much as a short clip
                results.append(result)
                tick()
        finally:
            pool.shutdown(cancel_futures=True)
    return results
