"""The callback that lets an interrupted job resume from its last epoch."""

import json
import time
from pathlib import Path
from typing import Any

import torch
from fastai.callback.core import Callback, CancelEpochException
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from earmark.errors import EarmarkError
from earmark.files import digest_of, write_whole
from earmark.messages import say
from earmark.training.callbacks import Resumable
from earmark.training.optimisers import unwrapped

ASKED = ("first_epoch", "epochs_asked", "schedule", "loss", "optimiser")  # what must be the same for a fit to resume


class Checkpoint(Callback):
    """After each epoch, save the weights, the optimiser, the history and every `Resumable` callback's tensors.

    On resuming, the saved epochs are skipped, over as many fits as they took, and the last one brings its state back.
    The rate and the random draws follow from the epoch's number, so they need no saving.
    """

    order = 60

    def __init__(self, file: Path) -> None:
        self.checkpoint_file, self.started, self.earlier_seconds = file, time.monotonic(), 0.0
        self.saved_notes: dict[str, Any] = {}
        self.saved_tensors: dict[str, torch.Tensor] = {}
        self.was_read = self.fit_is_open = self.skipping = False

    @property
    def _trained_weights(self) -> list[torch.Tensor]:
        return [weight for weight in self.model.parameters() if weight.requires_grad]

    @property
    def _resumables(self) -> dict[str, Resumable]:
        return {callback.name: callback for callback in self.cbs if isinstance(callback, Resumable)}

    @property
    def _network_digest(self) -> str:
        return digest_of(str([(key, value.shape) for key, value in self.model.state_dict().items()]).encode())

    def _read(self) -> None:
        self.was_read = True
        try:
            with safe_open(self.checkpoint_file, framework="pt") as file:
                self.saved_notes = json.loads(file.metadata()["earmark"])
                self.saved_tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except FileNotFoundError:
            return
        except SafetensorError:  # cut short by a power failure
            say(f"{self.checkpoint_file} is damaged, so this job starts again")

    def rewind(self, epochs: int) -> None:
        """Before a fit: if the last one was interrupted and is asked for again, make this one resume it."""
        fits = self.history.fits
        if self.fit_is_open and fits[-1]["epochs_asked"] == epochs:
            del self.history.rows[fits.pop()["first_epoch"] - 1 :]
            self.was_read = False

    def before_fit(self) -> None:
        if not self.fitting:
            return
        self.fit_is_open, fits = True, self.history.fits
        if not self.was_read:
            self._read()
        # A checkpoint of format 2 describes neither its fit nor its network: they were the recipe's.
        for saved in self.saved_notes.get("fits", [])[len(fits) - 1 : len(fits)]:
            if self.saved_notes["network"] == self._network_digest and all(saved[k] == fits[-1][k] for k in ASKED):
                fits[-1] |= {key: saved[key] for key in ("epochs", "rates") if key in saved}
            elif self.history.rows:
                raise EarmarkError(f"{self.checkpoint_file} was left by other fits; delete it to start again")
            else:
                say(f"{self.checkpoint_file} was left by another network or fit, so this job starts again")
                self.saved_notes, self.saved_tensors = {}, {}

    def before_epoch(self) -> None:
        saved_rows, done = self.saved_notes.get("history", []), len(self.history.rows)
        self.skipping = self.fitting and done < len(saved_rows)
        if self.skipping:
            self.history.repeat(saved_rows[done])
            if done + 1 == len(saved_rows):
                self._restore()
            raise CancelEpochException

    def _restore(self) -> None:
        def part(prefix: str) -> dict[str, torch.Tensor]:
            return {key.removeprefix(prefix): x for key, x in self.saved_tensors.items() if key.startswith(prefix)}

        notes, device = self.saved_notes, next(self.model.parameters()).device
        self.model.load_state_dict(part("model/"))
        fused = any(group.get("fused") for group in self.opt.param_groups)
        for index, weight in enumerate(self._trained_weights):
            # Fused Adam pairs values by their place in memory, so its state must be laid out as the weight is.
            unwrapped(self.opt).state[weight] = notes.get("numbers", {}).get(f"optimiser/{index}", {}) | {
                key: torch.empty_like(weight).copy_(x) if x.shape == weight.shape else x.to(device if fused else "cpu")
                for key, x in part(f"optimiser/{index}/").items()
            }
        for name, callback in self._resumables.items():
            callback.tensors = {key: value.to(device) for key, value in part(f"{name}/").items()}
        if notes["scaler"] and (scaler := getattr(self.learn, "scaler", None)):
            scaler.load_state_dict(notes["scaler"])
        self.started, self.earlier_seconds = time.monotonic(), notes["seconds"]
        self.history.note(f"resuming after epoch {len(notes['history'])}")
        self.saved_notes, self.saved_tensors = {}, {}

    def after_epoch(self) -> None:
        if not self.fitting or self.skipping:
            return
        parts = {"model": self.model.state_dict()} | {name: cb.tensors for name, cb in self._resumables.items()}
        parts |= {f"optimiser/{n}": unwrapped(self.opt).state[weight] for n, weight in enumerate(self._trained_weights)}
        tensors, numbers = {}, dict[str, dict]()
        for name, part in parts.items():
            for key, value in part.items():
                if isinstance(value, torch.Tensor):
                    tensors[f"{name}/{key}"] = value.cpu().clone(memory_format=torch.contiguous_format)
                else:  # fastai's optimisers count their steps in plain numbers
                    numbers.setdefault(name, {})[key] = value
        scaler = getattr(self.learn, "scaler", None)
        notes = {"history": self.history.rows, "fits": self.history.fits, "network": self._network_digest}
        notes |= {"numbers": numbers, "scaler": scaler and scaler.state_dict()}
        notes["seconds"] = self.earlier_seconds + time.monotonic() - self.started
        write_whole(self.checkpoint_file, save(tensors, metadata={"earmark": json.dumps(notes)}))

    def after_fit(self) -> None:
        self.fit_is_open, self.skipping = self.fit_is_open and not self.fitting, False
