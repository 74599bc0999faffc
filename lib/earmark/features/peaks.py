"""A summary of values over time whose size does not grow with the recording."""

import numpy as np

MOST_COLUMNS = 1024  # fewer than a picture has pixels, or some would not be drawn


class Peaks:
    """The highest of each of `count` values in every column of time, so that brief sounds show in an hour.

    The values come `step` seconds apart and are not negative. Columns start that wide, and double as needed.
    """

    def __init__(self, count: int, step: float) -> None:
        self.step = self.width = step
        self.values = np.zeros((0, count), np.float32)

    def add(self, start: float, values: np.ndarray) -> None:
        """(steps, count), the first of them at `start` seconds."""
        if not len(values):
            return
        times = start + (np.arange(len(values)) + 1e-6) * self.step
        while times[-1] >= MOST_COLUMNS * self.width:
            self.values = np.maximum.reduceat(self.values, np.arange(0, len(self.values), 2))
            self.width *= 2
        columns, firsts = np.unique((times / self.width).astype(int), return_index=True)
        self.values = np.pad(self.values, ((0, max(0, columns[-1] + 1 - len(self.values))), (0, 0)))
        self.values[columns] = np.maximum(self.values[columns], np.maximum.reduceat(values, firsts))
