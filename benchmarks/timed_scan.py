"""The seconds of a second `Tagger.scan` in one process: on the clock, then of the CPU.

python benchmarks/timed_scan.py MODEL AUDIO
"""

import os
import sys
import time
from collections.abc import Callable


def print_seconds(work: Callable[[], object]) -> None:
    """The first call builds kernels and filters. Worker processes count."""
    work()
    began, used = time.perf_counter(), sum(os.times()[:4])
    work()
    print(time.perf_counter() - began, sum(os.times()[:4]) - used)


if __name__ == "__main__":
    from earmark import Tagger

    tagger = Tagger.load(sys.argv[1])
    print_seconds(lambda: tagger.scan(sys.argv[2]))
