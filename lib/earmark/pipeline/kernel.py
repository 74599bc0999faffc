"""A Jupyter kernel that never outlives the process that started it. ipykernel's own watch begins too late for that."""

import os
import threading
import time

import psutil


def exit_with(parent: int) -> None:
    while psutil.pid_exists(parent) and (os.name == "nt" or os.getppid() == parent):
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=exit_with, args=(int(os.environ["EARMARK_PARENT"]),), daemon=True).start()
    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance()
