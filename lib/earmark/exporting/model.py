"""A whole model as one ONNX graph, from `waveform` to `scores` and `embedding`.

Each network stays whole, as the body of a loop over windows, where `tagging/exported.py` finds it again.
"""

import json
from pathlib import Path

import numpy as np
from onnx import helper

import earmark
from earmark.data.destinations import check_outputs, write_output
from earmark.errors import EarmarkError
from earmark.exporting import front_end, scores
from earmark.graphs.builder import Graph, Value
from earmark.graphs.proto import Model, parsed
from earmark.graphs.session import Session
from earmark.graphs.stored import HEAD, VECTORS, Part, graph_key, is_portable
from earmark.migrations import FORMAT
from earmark.recipes.settings import Recipe
from earmark.scoring.decision import Decision
from earmark.tagging.encoder import LARGEST, PIECE_SECONDS, Encoder
from earmark.tagging.exported import HEADER_KEY, SUFFIX, node_name
from earmark.tagging.frame_scorer import preparation
from earmark.tagging.model_file import Header, Weights, model_path
from earmark.tagging.parts import Member
from earmark.tagging.steps import STEPS_PER_SECOND
from earmark.tagging.yamnet_model import read_any


def _require_exportable(recipe: Recipe) -> None:
    feature = recipe.feature
    if not feature.keeps_time:
        reason = "trims silence and standardises each clip, as the papers' recipes and those of earmark 0.2 do"
    elif feature.transform not in front_end.TRANSFORMS:
        reason = f"hears the transform {feature.transform}"
    else:
        return
    raise EarmarkError(f"{recipe.name} cannot be exported: it {reason}; train with default, scratch, quick or best")


class _Exporter:
    def __init__(self, header: Header, weights: Weights) -> None:
        self.header, self.weights, self.encoder = header, weights, Encoder(header, weights)
        self.recipes = [self.encoder.recipe] if header.encoder else header.plan.recipes
        for recipe in self.recipes:
            _require_exportable(recipe)
        self.rate = max(recipe.feature.rate for recipe in self.recipes)
        state = self.encoder.state
        self.vectors = None if is_portable(state) and graph_key(VECTORS) not in state else self._vector_graph()

    def _vector_graph(self) -> tuple[bytes, int]:
        """With the dimensions that it gives."""
        (graph,) = self.encoder.member.graphs(VECTORS)
        return graph, _output_shape(graph, self.encoder.recipe)[2]

    def _each(self, rows: Value, graph: bytes, recipe: Recipe, place: int, part: Part) -> Value:
        return rows.graph.each_through(rows, parsed(graph), node_name(recipe.name, self.header.folds[place], part))

    def _member_scores(self, samples: Value, recipe: Recipe) -> Value:
        windows, frames = recipe.windows, front_end.spectrogram(samples, self.rate, recipe.feature)
        starts = scores.covering_starts(frames.length(), windows)
        batches, folds = front_end.network_input(frames, starts, windows, preparation(recipe)), []
        for place, graph in enumerate(Member.of(self.header, self.weights, recipe).graphs(windows.frames)):
            logits = self._each(batches, graph, recipe, place, windows.frames)
            folds.append(scores.presence(logits, len(_output_shape(graph, recipe)) == 4, windows.frames))
        presence = scores.blended(folds, starts, frames.length(), windows, len(self.header.tags))
        return scores.pooled_over_time(presence, recipe.pooling).astype(np.float32)

    def _steps(self, samples: Value) -> Value:
        return (samples.length() * STEPS_PER_SECOND + self.rate - 1) / self.rate

    def _vectors(self, samples: Value, graph: bytes, dimensions: int) -> Value:
        """(steps, dimensions), as `Encoder.blocks`."""
        recipe, layout, size = self.encoder.recipe, self.encoder.layout, PIECE_SECONDS * self.rate

        def of_piece(first: Value) -> list[Value]:
            piece = first.graph.op("Slice", samples, first.reshape(1), first.reshape(1) + size)
            frames, steps = front_end.spectrogram(piece, self.rate, recipe.feature), self._steps(piece)
            starts = first.graph.value(layout.starts(PIECE_SECONDS, recipe.feature.frame_rate))
            starts = starts.first((steps + len(layout.steps) - 1) / len(layout.steps))
            batches = front_end.network_input(frames, starts, recipe.windows, self.encoder.preparation, mirrored=True)
            vectors = self._each(batches, graph, self.header.plan.recipes[0], 0, VECTORS).reshape(-1, dimensions)
            # A loop's results must have one shape, so the last piece is filled up.
            return [vectors.take((steps - 1).op("Min", np.arange(PIECE_SECONDS * STEPS_PER_SECOND)))]

        (pieces,) = samples.graph.each(samples.graph.op("Range", 0, samples.length(), size), of_piece, np.int64)
        vectors = pieces.reshape(-1, dimensions).first(self._steps(samples))
        return front_end.in_half_precision(vectors.op("Clip", -LARGEST, LARGEST))

    def _head_scores(self, vectors: Value) -> Value:
        (recipe,) = self.header.plan.recipes
        (graph,) = Member.of(self.header, self.weights, recipe).graphs(HEAD)
        logits = self._each(vectors.op("Unsqueeze", [0]), graph, recipe, 0, HEAD).take(0)
        return scores.pooled_over_time(scores.sigmoid(logits)).astype(np.float32)

    def _of_clip(self, samples: Value) -> list[Value]:
        vectors = self._vectors(samples, *self.vectors) if self.vectors else None
        if vectors and self.header.encoder:
            fused = self._head_scores(vectors)
        else:
            members = {recipe.name: self._member_scores(samples, recipe) for recipe in self.recipes}
            fused = scores.fused(self.header.plan.fusion, members)
        return [fused, vectors.reduce("Mean", 0).op("Concat", vectors.reduce("Max", 0), axis=0)] if vectors else [fused]

    def _metadata(self) -> dict[str, str]:
        header = self.header.model_copy(update={"format": FORMAT})
        decision = Decision(header.tags, header.thresholds, header.rules)
        rules = decision.rules(header.plan.shortest_window_seconds)
        described = {
            "sample_rate": self.rate,
            "tags": header.tags,
            "thresholds": dict(zip(header.tags, decision.thresholds.tolist(), strict=True)),
            "rules": {tag: rule.model_dump() for tag, rule in rules.items()},
            HEADER_KEY: header.model_dump(),
        }
        return {key: json.dumps(value) for key, value in described.items()}

    def model(self) -> Model:
        graph = Graph()
        fused, *embedding = graph.each(graph.input("waveform", ["batch", "samples"]), self._of_clip)
        graph.output(fused, "scores", ["batch", len(self.header.tags)])
        if self.vectors:
            graph.output(embedding[0], "embedding", ["batch", 2 * self.vectors[1]])
        model = graph.model()
        model.producer_name, model.producer_version = "earmark", earmark.__version__
        helper.set_model_props(model, self._metadata())
        return model


def _output_shape(graph: bytes, recipe: Recipe) -> tuple[int, ...]:
    return Session(graph)(np.zeros((1, 1, recipe.feature.bins, recipe.windows.frames))).shape


def export_model(model: Path, output: Path) -> None:
    """Write a run folder, its model file or `yamnet` as one ONNX file."""
    if output.suffix.lower() != SUFFIX:
        raise EarmarkError(f"export writes an ONNX file, so its name must end in {SUFFIX}, unlike {output}")
    check_outputs([output], [model_path(model)])
    exported = _Exporter(*read_any(model)).model()
    try:
        content = exported.SerializeToString()
    except Exception:  # protobuf's backends have different errors for this
        raise EarmarkError(f"{model} is over ONNX's limit of 2 GB; export one fold, or a run with --fold all") from None
    write_output(output, content)
