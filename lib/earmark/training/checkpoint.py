"""The callback that lets an interrupted job go on from its last epoch."""

import json
import time
from pathlib import Path

import torch
from fastai.callback.core import Callback, CancelEpochException
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from earmark.files import write_whole
from earmark.messages import say


class Checkpoint(Callback):
    """After each epoch, save the weights, the optimiser, the history and what other callbacks hold in `kept`.

    The rate and the random draws follow from the epoch's number, so they need no saving.
    """

    order = 60

    def __init__(self, path: Path) -> None:
        self.path, self.done, self.used = path, 0, False
        self.started, self.earlier_seconds = time.monotonic(), 0.0

    def _keepers(self) -> dict[str, Callback]:
        return {callback.name: callback for callback in self.cbs if "kept" in vars(callback)}

    def before_fit(self) -> None:
        # `validate` and `get_preds` announce a fit too, before the real one or after it.
        self.fitting = self.opt is not None and not self.used
        if not self.fitting:
            return
        self.used = True
        try:
            with safe_open(self.path, framework="pt") as file:
                notes = json.loads(file.metadata()["earmark"])
                saved = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
        except FileNotFoundError:
            return
        except SafetensorError:  # cut short by a power failure
            say(f"{self.path} is damaged, so this job starts again")
            return

        def part(prefix: str) -> dict[str, torch.Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in saved.items() if name.startswith(prefix)}

        self.model.load_state_dict(part("model/"))
        device = next(self.model.parameters()).device
        for index, weight in enumerate(self.opt.opt.param_groups[0]["params"]):
            # Fused Adam pairs values by their place in memory, so its state must be laid out as the weight is.
            self.opt.opt.state[weight] = {
                key: torch.empty_like(weight).copy_(value) if value.ndim else value.to(device if self._fused else "cpu")
                for key, value in part(f"optimiser/{index}/").items()
            }
        for name, callback in self._keepers().items():
            callback.kept = {key: value.to(device) for key, value in part(f"{name}/").items()}
        if notes["scaler"] and (scaler := getattr(self.learn, "scaler", None)):
            scaler.load_state_dict(notes["scaler"])
        self.learn.history.rows, self.done = notes["history"], len(notes["history"])
        self.learn.history.begun = self.done == self.n_epoch
        self.earlier_seconds = notes["seconds"]
        self.learn.history.note(f"going on after epoch {self.done}")

    @property
    def _fused(self) -> bool:
        return bool(self.opt.opt.defaults["fused"])

    def before_epoch(self) -> None:
        if self.fitting and self.epoch < self.done:
            raise CancelEpochException

    def after_epoch(self) -> None:
        rows, optimiser = self.learn.history.rows, self.opt.opt
        if len(rows) <= self.done:  # a skipped epoch, or a prediction
            return
        parts = {"model": self.model.state_dict()} | {name: own.kept for name, own in self._keepers().items()}
        parts |= {f"optimiser/{n}": optimiser.state[w] for n, w in enumerate(optimiser.param_groups[0]["params"])}
        tensors = {f"{name}/{key}": x.cpu().contiguous() for name, part in parts.items() for key, x in part.items()}
        scaler = getattr(self.learn, "scaler", None)
        seconds = self.earlier_seconds + time.monotonic() - self.started
        notes = {"history": rows, "scaler": scaler and scaler.state_dict(), "seconds": seconds}
        write_whole(self.path, save(tensors, metadata={"earmark": json.dumps(notes)}))
        self.done = len(rows)
