"""The quantised constants of a TensorFlow Lite file, which is a FlatBuffer. Only for files whose checksum is known."""

import struct
from typing import NamedTuple

import numpy as np

# Fields' positions in TensorFlow Lite's schema.
MODEL_SUBGRAPHS, MODEL_BUFFERS, SUBGRAPH_TENSORS, BUFFER_DATA = 2, 4, 0, 0
TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_QUANTISATION = 0, 1, 2, 4
QUANTISATION_SCALE, QUANTISATION_AXIS = 2, 6
INTEGER_TYPES = {2: "<i4", 9: "i1"}


class Table(NamedTuple):
    """A FlatBuffer's record, at a position in its bytes."""

    content: bytes
    position: int

    def _read(self, code: str, position: int) -> int:
        return struct.unpack_from(f"<{code}", self.content, position)[0]

    def _follow(self, position: int) -> int:
        return position + self._read("I", position)

    def _field(self, field: int) -> int | None:
        """Where a field's value is. A field that has its default value is left out of the file."""
        vtable, entry = self.position - self._read("i", self.position), 4 + 2 * field
        offset = self._read("H", vtable + entry) if entry < self._read("H", vtable) else 0
        return self.position + offset if offset else None

    def _vector(self, field: int) -> tuple[int, int]:
        """A vector's length, and where its items start."""
        if (position := self._field(field)) is None:
            return 0, 0
        return self._read("I", start := self._follow(position)), start + 4

    def number(self, field: int, code: str) -> int:
        return 0 if (position := self._field(field)) is None else self._read(code, position)

    def array(self, field: int, dtype: str) -> np.ndarray:
        return np.frombuffer(self.content, dtype, *self._vector(field))

    def table(self, field: int) -> "Table | None":
        return None if (position := self._field(field)) is None else Table(self.content, self._follow(position))

    def tables(self, field: int) -> list["Table"]:
        length, start = self._vector(field)
        return [Table(self.content, self._follow(start + 4 * item)) for item in range(length)]


def quantised_constants(content: bytes) -> list[np.ndarray]:
    """A model's symmetrically quantised weights and biases in float32, in the file's order and shapes."""
    model = Table(content, int.from_bytes(content[:4], "little"))
    buffers, constants = model.tables(MODEL_BUFFERS), []
    for tensor in model.tables(MODEL_SUBGRAPHS)[0].tables(SUBGRAPH_TENSORS):
        stored = buffers[tensor.number(TENSOR_BUFFER, "I")].array(BUFFER_DATA, "u1")
        quantisation = tensor.table(TENSOR_QUANTISATION)
        if not (stored.size and quantisation and (scales := quantisation.array(QUANTISATION_SCALE, "<f4")).size):
            continue
        integers = stored.view(INTEGER_TYPES[tensor.number(TENSOR_TYPE, "b")]).reshape(
            tensor.array(TENSOR_SHAPE, "<i4")
        )
        later_axes = integers.ndim - 1 - quantisation.number(QUANTISATION_AXIS, "i")
        constants.append(integers.astype(np.float32) * scales.reshape(-1, *[1] * later_axes))
    return constants
