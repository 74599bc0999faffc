"""A run of heads on an earlier model's cached vectors. It takes seconds, so it needs no notebooks or workers."""

import html
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from earmark.features.dataset import Dataset
from earmark.messages import progress_bar
from earmark.networks.head import Head, Whitening
from earmark.report.exhibit import Exhibit
from earmark.report.findings import findings
from earmark.report.page import write_exhibits
from earmark.report.verdict import verdict
from earmark.runs.results import load_ensemble, save_ensemble
from earmark.runs.run import Run
from earmark.scoring.detection import compressed
from earmark.scoring.frames import held_out_scores
from earmark.tagging.encoder import Block, Encoder
from earmark.tagging.head_scorer import per_frame, step_scores
from earmark.tagging.model_file import ENCODER, Header, save_model
from earmark.tagging.vector_cache import VectorCache
from earmark.training.head import evidence_of, solve_head


def train_heads(run: Run, dataset: Dataset, encoder: Encoder, folds: Sequence[int]) -> None:
    """Solve the unfinished ones of these folds, then write the model, the metrics and the report."""
    clips, cache, tags = sorted(dataset.corpus.curated, key=lambda clip: clip.name), VectorCache(encoder), run.tags
    blocks: list[list[Block]] = []
    with progress_bar(len(clips), "vectors") as bar:
        for clip in clips:
            blocks.append(list(cache.blocks(clip.source, clip.digest)))
            bar.update()
    inputs = [torch.from_numpy(np.concatenate([block.vectors for block in parts])) for parts in blocks]
    whitening = Whitening.fitted(sum(Whitening.moments(vectors) for vectors in inputs))  # it uses no labels
    inputs = [whitening(vectors) for vectors in inputs]
    evidence = [evidence_of(clip, tags, len(vectors)) for clip, vectors in zip(clips, inputs, strict=True)]
    rate, shared = run.plan.finest.frame_rate, {ENCODER + name: tensor for name, tensor in encoder.state.items()}
    for job in (job for job in run.jobs(list(folds)) if not job.finished):
        began, training = time.monotonic(), [row for row, clip in enumerate(clips) if clip.fold != job.fold]
        weight, loss = solve_head([inputs[row] for row in training], [evidence[row] for row in training])
        head, scores, frames = Head(whitening, weight), {}, []
        for clip, parts in zip(clips, blocks, strict=True):
            if clip.fold == job.fold:
                scored, seconds = step_scores(head, parts)
                timed = np.stack([per_frame(column, seconds, rate).T for column in scored.T], axis=2)
                scores[clip.name] = held_out_scores(clip, tags, timed[:, 0], rate)
                frames += [compressed(timed)] if clip.is_annotated else []
        job.save_results(
            pd.DataFrame.from_dict(scores, orient="index", columns=tags, dtype=np.float32),
            frames,
            pd.DataFrame({"epoch": [1], "train_loss": [loss]}),
            {"parameters": weight.numel(), "seconds": time.monotonic() - began},
        )
        header = Header(tags=tuple(tags), plan=run.plan, folds=(job.fold,), encoder=encoder.header)
        save_model(job.model, header, {(job.recipe.name, job.fold): head.state_dict() | shared})
    _report(run, dataset)


def _report(run: Run, dataset: Dataset) -> None:
    """What 04_ensemble does, here and now: a kernel would take longer to start than the heads took."""
    ensemble = load_ensemble(run)
    metrics = save_ensemble(run, ensemble)
    exhibits = [verdict(ensemble, metrics, run.folds), *findings(ensemble, metrics, run.plan, dataset.corpus)]
    exhibits += [Exhibit("", html.escape(note)) for note in dataset.notes()]
    notes = run.record.start.notes if run.record.start else ()
    write_exhibits(exhibits, run.folder / "report.html", run.plan.name, notes)
