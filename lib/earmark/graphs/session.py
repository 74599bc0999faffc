"""Running a graph on the CPU, in ONNX Runtime."""

from typing import Any

import numpy as np

from earmark.errors import EarmarkError
from earmark.graphs.proto import parsed, unusable


def _opened(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # each thread gets whole windows, which is faster
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise unusable(error) from None


def session_of(graph: bytes) -> Any:
    """An ONNX Runtime session on one thread, for a graph from anywhere."""
    return _opened(parsed(graph).SerializeToString())


class Session:
    """A checked graph of one input and one output. Any thread may call it."""

    def __init__(self, graph: bytes) -> None:
        self._session = _opened(graph)
        self._input = self._session.get_inputs()[0]
        self._of_silence: dict[float, np.ndarray] = {}

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        batch = np.ascontiguousarray(batch, np.float32)
        if self._input.shape[0] != 1:
            return self._run(batch)
        return np.concatenate([self._one(window[None]) for window in batch])

    def _one(self, window: np.ndarray) -> np.ndarray:
        """Digital silence is scored once."""
        level = float(window.flat[0])
        if level != window.flat[-1] or (window != level).any():
            return self._run(window)
        if (known := self._of_silence.get(level)) is None:
            self._of_silence = {level: (known := self._run(window))}
        return known

    def _run(self, batch: np.ndarray) -> np.ndarray:
        try:
            return self._session.run(None, {self._input.name: batch})[0]
        except Exception as error:  # onnxruntime's errors have no other base in common
            raise EarmarkError(f"the model's ONNX graph fails on its windows: {str(error).splitlines()[0]}") from None
