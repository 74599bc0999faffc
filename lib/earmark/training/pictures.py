"""Windows drawn as spectrograms, for `show_batch` and `show_results`."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from earmark.features.frequencies import bin_hertz
from earmark.recipes.settings import Feature
from earmark.training.losses import window_targets

HERTZ_TICKS, MOST_TAGS, LEAST_TARGET = 4, 3, 0.05


def _named(values: np.ndarray, tags: Sequence[str], least: float, most: int) -> str:
    """The highest tags, with their values unless those are 1."""
    columns = [column for column in np.argsort(-values)[:most] if values[column] >= least]
    return ", ".join(tags[c] if values[c] == 1 else f"{tags[c]} {values[c]:.2f}" for c in columns) or "no tag"


def plot_windows(
    windows: Tensor,
    targets: Tensor,
    tags: Sequence[str],
    feature: Feature,
    scores: Tensor | None = None,
    ncols: int = 3,
    figsize: tuple[float, float] | None = None,
) -> None:
    """`windows` are (count, 1, bins, frames). Each title names the true tags and, given `scores`, the best guesses."""
    from matplotlib import pyplot as plt

    truth, columns = window_targets(targets).cpu().numpy(), min(ncols, len(windows))
    rows, hertz = -(-len(windows) // columns), bin_hertz(feature)
    size = figsize or (3.4 * columns, 2.2 * rows)
    figure, grid = plt.subplots(rows, columns, figsize=size, squeeze=False, sharey=True, layout="constrained")
    ticks = np.linspace(0, feature.bins - 1, HERTZ_TICKS).round().astype(int)
    for place, panel in enumerate(grid.flat):
        if place >= len(windows):
            panel.remove()
            continue
        extent = (0, windows.shape[3] / feature.frame_rate, -0.5, feature.bins - 0.5)
        panel.imshow(
            windows[place, 0].float().cpu().numpy(), origin="lower", aspect="auto", extent=extent, cmap="magma"
        )
        title = _named(truth[place], tags, LEAST_TARGET, MOST_TAGS)
        if scores is not None:
            title = f"true: {title}\npredicted: {_named(scores[place].cpu().numpy(), tags, 0, 2)}"
        panel.set_title(title, fontsize="small", parse_math=False)
        panel.set_yticks(ticks, [f"{hertz[tick]:,.0f}" for tick in ticks])
    figure.supxlabel("time (s)")
    figure.supylabel("frequency (Hz)")
