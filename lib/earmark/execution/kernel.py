"""A Jupyter kernel that never outlives the process that started it. ipykernel's own watch begins too late for that."""

import os
from collections.abc import Sequence

from earmark.execution.child import exit_with_parent


def run_forked_kernel(argv: Sequence[str]) -> None:
    """A kernel that is not told of its parent prints how to connect to it."""
    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance([*argv, f"--IPKernelApp.parent_handle={os.getppid()}"])


if __name__ == "__main__":
    exit_with_parent()
    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance()
