"""Writing a graph by hand, for shapes that depend on the input, and joining graphs that torch recorded."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from onnx import helper, numpy_helper, version_converter

from earmark.errors import EarmarkError
from earmark.graphs.proto import OPSET, STANDARD_DOMAINS, Model, model_of, parts

Shape = Sequence[int | str | None]


def _onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _operator(kind: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(value: "Value", other: Any) -> "Value":
        return value.graph.op(kind, *((other, value) if swapped else (value, other)))

    return apply


class Value:
    """What a node gives. Operators add nodes; division of whole numbers rounds towards 0."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to this

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", swapped=True)
    __mod__, __and__, __or__ = _operator("Mod"), _operator("And"), _operator("Or")
    __lt__, __ge__ = _operator("Less"), _operator("GreaterOrEqual")

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        """An operation whose first input this is."""
        return self.graph.op(kind, self, *others, **attributes)

    def astype(self, dtype: Any) -> "Value":
        return self.op("Cast", to=_onnx_type(dtype))

    def reshape(self, *shape: int) -> "Value":
        """0 keeps an axis as it is, and -1 takes the rest."""
        return self.op("Reshape", shape)

    def take(self, places: Any, axis: int = 0) -> "Value":
        return self.op("Gather", places, axis=axis)

    def reduce(self, how: str, *axes: int, keepdims: bool = False) -> "Value":
        """`how` is Sum, Mean or Max."""
        return self.op(f"Reduce{how}", axes, keepdims=int(keepdims))

    def length(self) -> "Value":
        """Of the first axis."""
        return self.op("Shape").take(0)

    def first(self, count: "Value") -> "Value":
        """So many rows, or all that there are."""
        return self.op("Slice", [0], count.reshape(1))


class Graph:
    """Nodes in `OPSET`. Python's floats become float32, and its whole numbers int64."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self._numbers = numbers or itertools.count()
        self._graph = helper.make_graph([], self._name(), [], [])

    def _name(self) -> str:
        return f"v{next(self._numbers)}"

    def input(self, name: str = "", shape: Shape | None = None, dtype: Any = np.float32) -> Value:
        self._graph.input.append(helper.make_tensor_value_info(name := name or self._name(), _onnx_type(dtype), shape))
        return Value(self, name)

    def output(self, value: Value, name: str = "", shape: Shape | None = None) -> None:
        """In float32."""
        self._graph.node.append(helper.make_node("Identity", [value.name], [name := name or self._name()]))
        self._graph.output.append(helper.make_tensor_value_info(name, _onnx_type(np.float32), shape))

    def value(self, given: Any) -> Value:
        """A constant, or a value of an enclosing graph, for use in this one."""
        if isinstance(given, Value):
            return Value(self, given.name)
        array = np.asarray(given, np.float32 if type(given) is float else None)
        self._graph.initializer.append(numpy_helper.from_array(array, name := self._name()))
        return Value(self, name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        names = [self.value(given).name for given in inputs]
        self._graph.node.append(helper.make_node(kind, names, [name := self._name()], **attributes))
        return Value(self, name)

    def arange(self, count: Value) -> Value:
        return self.op("Range", 0, count, 1)

    def each(self, rows: Value, work: Callable[[Value], Sequence[Value]], dtype: Any = np.float32) -> list[Value]:
        """What `work` gives for each row, stacked."""
        body = Graph(self._numbers)
        for result in work(body.input(dtype=dtype)):
            body.output(result)
        return self._scan(rows, body._graph, self._name())

    def each_through(self, rows: Value, model: Model, name: str) -> Value:
        """The model's output for each row, stacked. Its graph stays whole, as the body of the node `name`."""
        return self._scan(rows, self._adopted(model), name)[0]

    def _scan(self, rows: Value, body: Any, name: str) -> list[Value]:
        outputs = [self._name() for _ in body.output]
        self._graph.node.append(helper.make_node("Scan", [rows.name], outputs, name, body=body, num_scan_inputs=1))
        return [Value(self, output) for output in outputs]

    def through(self, given: Value, model: Model, output: str = "") -> Value:
        """The model's output of that name, or else its first. Its nodes become this graph's."""
        place = [result.name for result in model.graph.output].index(output) if output else 0
        graph = self._adopted(model)
        self._graph.node.extend([helper.make_node("Identity", [given.name], [graph.input[0].name]), *graph.node])
        self._graph.initializer.extend(graph.initializer)
        self._graph.sparse_initializer.extend(graph.sparse_initializer)
        return Value(self, graph.output[place].name)

    def _adopted(self, model: Model) -> Any:
        """A copy of its graph in `OPSET`, with names that no other has."""
        versions = {entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS}
        try:
            graph = (
                deepcopy(model.graph) if versions == {OPSET} else version_converter.convert_version(model, OPSET).graph
            )
        except Exception as error:  # the converter's errors have no other base in common
            reason = str(error).partition("\n")[0]
            raise EarmarkError(f"an ONNX graph cannot be converted to opset {OPSET}: {reason}") from None
        weights, prefix = {weight.name for weight in graph.initializer}, f"{self._name()}."
        for given in [given for given in graph.input if given.name in weights]:  # as early exporters listed them
            graph.input.remove(given)
        for kind, part in parts(graph):
            if kind in ("NodeProto", "ValueInfoProto", "TensorProto") and part.name:
                part.name = prefix + part.name
            for names in (part.input, part.output) if kind == "NodeProto" else ():
                names[:] = [name and prefix + name for name in names]
        return graph

    def model(self) -> Model:
        return model_of(self._graph)
