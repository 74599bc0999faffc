"""How the process gets its memory."""

import ctypes
import functools
import platform


@functools.cache
def reuse_freed_memory() -> None:
    """glibc returns each large array to the system and pays page faults to get it back, every step. Stop that."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
