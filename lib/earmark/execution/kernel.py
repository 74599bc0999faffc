"""A Jupyter kernel that never outlives the process that started it. ipykernel's own watch begins too late for that."""

from earmark.execution.child import exit_with_parent

if __name__ == "__main__":
    exit_with_parent()
    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance()
