"""Tables and plots of one training job."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import nn

from earmark.networks import count_parameters
from earmark.recipes.settings import Recipe
from earmark.report.style import BLUE, GREEN, GREY, ORANGE, panels
from earmark.training.schedule import Epoch


def settings_table(recipe: Recipe) -> pd.DataFrame:
    values = {key: str(getattr(value, "name", value)) for key, value in recipe if key != "name"}
    return pd.DataFrame({recipe.name: values})


def _describe(layer: nn.Module) -> str:
    if isinstance(layer, nn.Sequential):
        return ", ".join(map(_describe, layer))
    name = type(layer).__name__.removesuffix("2d")
    if isinstance(layer, nn.Conv2d):
        return f"{name} {layer.kernel_size[0]}x{layer.kernel_size[1]}"
    return f"{name} {layer.p}" if isinstance(layer, nn.Dropout) else name


def network_table(network: nn.Module, recipe: Recipe) -> pd.DataFrame:
    """Each layer's output for one window, as in the papers' tables."""
    maps = torch.zeros(1, 1, recipe.feature.bins, recipe.windows.frames, device=next(network.parameters()).device)
    rows = [("Input", maps.shape[1:], 0)]
    with torch.no_grad():
        for layer in network.eval() if isinstance(network, nn.Sequential) else [network.eval()]:
            maps = layer(maps)
            rows.append((_describe(layer), maps.shape[1:], count_parameters(layer)))
    rows.append(("Total", torch.Size(), count_parameters(network)))
    cells = [(name, " x ".join(map(str, shape)), f"{count:,}" if count else "") for name, shape, count in rows]
    return pd.DataFrame(cells, columns=["layer", "output", "parameters"]).set_index("layer").rename_axis(None)


def callback_table(learn: Any) -> pd.DataFrame:
    """A `Learner`'s callbacks, in the order in which they run."""
    callbacks = sorted(learn.cbs, key=lambda callback: callback.order)
    jobs = {type(callback).__name__: (callback.__doc__ or "").partition("\n")[0] for callback in callbacks}
    return pd.DataFrame({"what it does": jobs})


def _mark_epochs(panel: Axes, epochs: pd.DataFrame) -> None:
    for column, colour, label in (("noisy", ORANGE, "noisy epoch"), ("averaged", GREEN, "averaged by SWA")):
        for index, epoch in enumerate(epochs.epoch[epochs[column]]):
            panel.axvspan(epoch - 0.5, epoch + 0.5, color=colour, alpha=0.25, lw=0, label=None if index else label)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set_xlabel("epoch")
    panel.legend(fontsize="small")


def plot_schedule(epochs: Sequence[Epoch]) -> Figure:
    table = pd.DataFrame(epochs).rename(columns={"number": "epoch"})
    figure, (panel,) = panels(height=2.6)
    panel.plot(table.epoch, table.rate, ".-", color=BLUE, drawstyle="steps-mid", label="learning rate")
    panel.set(title="Rate schedule", ylabel="learning rate", yscale="log")
    _mark_epochs(panel, table)
    return figure


def plot_history(history: pd.DataFrame, title: str) -> Figure:
    figure, (losses, scores) = panels(1, 2, title=title)
    losses.plot(history.epoch, history.train_loss, ".-", color=GREY, label="training")
    validated = history.dropna(subset="valid_loss")
    losses.plot(validated.epoch, validated.valid_loss, ".-", color=BLUE, label="validation")
    losses.set(title="Loss", ylabel="cross-entropy (nats)")
    scores.plot(validated.epoch, validated.lwlrap, ".-", color=BLUE, label="validation")
    scores.set(title="lwlrap", ylabel="lwlrap (1 is best)", ylim=(0, 1.02))
    for panel in (losses, scores):
        _mark_epochs(panel, history)
    return figure
