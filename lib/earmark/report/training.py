"""Tables and plots of training jobs."""

from collections.abc import Mapping

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import nn

from earmark.networks import count_parameters
from earmark.recipes.settings import Recipe
from earmark.report.exhibit import Exhibit
from earmark.report.style import BLUE, GREEN, GREY, ORANGE, literal, panels


def settings_table(recipe: Recipe) -> Exhibit:
    """The settings that have an effect."""
    used = recipe.model_dump(exclude_defaults=True, exclude={"name"})
    values = {key: str(getattr(value, "name", value)) for key, value in recipe if key in used}
    text = "The recipe, as it was fitted to this data. <code>--set NAME=VALUE</code> changes a setting."
    return Exhibit("Settings", text, pd.DataFrame({recipe.name: values}))


def _describe(layer: nn.Module) -> str:
    if isinstance(layer, nn.Sequential):
        return ", ".join(map(_describe, layer))
    name = type(layer).__name__.removesuffix("2d")
    if isinstance(layer, nn.Conv2d):
        return f"{name} {layer.kernel_size[0]}x{layer.kernel_size[1]}"
    return f"{name} {layer.p}" if isinstance(layer, nn.Dropout) else name


def network_table(network: nn.Module, recipe: Recipe) -> Exhibit:
    """Each part's output for one window, as in the papers' tables."""
    window = torch.zeros(1, 1, recipe.feature.bins, recipe.windows.frames, device=next(network.parameters()).device)
    shapes: dict[nn.Module, tuple[int, ...]] = {}

    def note_shape(part: nn.Module, _: object, output: object) -> None:
        shapes[part] = output.shape[1:] if isinstance(output, torch.Tensor) else ()

    hooks = [part.register_forward_hook(note_shape) for part in network.children()]
    with torch.no_grad():
        logits = network.eval()(window)
    for hook in hooks:
        hook.remove()
    parts = [
        (_describe(part) if name.isdigit() else name, shapes.get(part, ()), count_parameters(part))
        for name, part in network.named_children()
    ]
    rows = [("Input", window.shape[1:], 0), *parts, ("Whole network", logits.shape[1:], count_parameters(network))]
    cells = [(name, " x ".join(map(str, shape)), f"{count:,}" if count else "") for name, shape, count in rows]
    table = pd.DataFrame(cells, columns=["part", "output", "parameters"]).set_index("part").rename_axis(None)
    answer = "a score for each tag" if logits.ndim == 2 else "each tag's presence and onset at each frame"
    text = f"A window of {recipe.window_seconds:.2g} s goes in, as channels x bins x frames. It gives {answer}."
    return Exhibit("The network", text, table)


def _finish_panel(panel: Axes, title: str, unit: str) -> None:
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.set(title=title, xlabel="epoch", ylabel=unit)


def _ranks(history: pd.DataFrame) -> bool:
    """With one tag, lwlrap is always 1."""
    return bool((history.lwlrap < 1).any())


def plot_history(history: pd.DataFrame, recipe: Recipe) -> Exhibit:
    """The losses, the validation lwlrap and the learning rate, epoch by epoch."""
    figure, (losses, *scores, rates) = panels(1, 2 + _ranks(history), height=3.1)
    validated = history.dropna(subset="valid_loss")
    losses.plot(history.epoch, history.train_loss, ".-", color=GREY, label="training")
    losses.plot(validated.epoch, validated.valid_loss, ".-", color=BLUE, label="validation")
    _finish_panel(losses, "Loss", "loss (lower is better)")
    for panel in scores:
        panel.plot(validated.epoch, validated.lwlrap, ".-", color=BLUE)
        _finish_panel(panel, "Validation lwlrap", "lwlrap (1 is best)")
    rates.plot(history.epoch, history.rate, ".-", color=GREY)
    _finish_panel(rates, "Learning rate", "size of the optimiser's steps")
    for column, colour, label in (("noisy", ORANGE, "with noisy clips"), ("averaged", GREEN, "weights averaged")):
        for index, epoch in enumerate(history.epoch[history[column]]):
            losses.axvspan(epoch - 0.5, epoch + 0.5, color=colour, alpha=0.2, lw=0, label=None if index else label)
    figure.legend(loc="outside lower left", ncols=4, frameon=False)
    text = (
        "The loss measures how wrong the network is. Training windows are made harder on purpose, so their loss may "
        "lie above the validation's. If the validation loss is still falling at the end, train for more epochs; if it "
        "rises again, the network is learning its training clips by heart."
    )
    text += " lwlrap is 1 when every clip's true tags outscore its others." * len(scores)
    return Exhibit("Curves", text, figure)


def plot_histories(histories: Mapping[str, pd.DataFrame]) -> Figure:
    """Several networks' curves on shared axes. A history may hold several folds, which are averaged."""
    columns = {"train_loss": ("Training loss", "loss"), "valid_loss": ("Validation loss", "loss")}
    if any(map(_ranks, histories.values())):
        columns["lwlrap"] = ("Validation lwlrap", "lwlrap (1 is best)")
    figure, axes = panels(1, len(columns), height=3.3)
    for panel, (column, titles) in zip(axes, columns.items(), strict=True):
        for history in histories.values():
            panel.plot(history.groupby("epoch")[column].mean().dropna(), ".-")
        _finish_panel(panel, *titles)
    figure.legend(axes[0].lines, [*map(literal, histories)], loc="outside lower center", ncols=3, frameon=False)
    return figure
