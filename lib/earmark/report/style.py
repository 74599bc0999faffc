"""What all plots share."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 10
BLUE, ORANGE, GREEN, RED, GREY = "#2563a8", "#e08a1e", "#3a9a5b", "#c23b3b", "#777777"
MOST_TAGS = 100

pd.set_option("display.max_colwidth", 200, "display.max_rows", MOST_TAGS, "display.max_columns", 20)


def panels(rows: int = 1, columns: int = 1, height: float = 3.2, title: str = "") -> tuple[Figure, list[Axes]]:
    """A figure that shows once, as the value of a notebook cell. `height` is inches per row."""
    figure = Figure(figsize=(WIDTH, rows * height + 0.3), layout="constrained", dpi=90)
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    if title:
        figure.suptitle(literal(title))
    return figure, axes


def bar_height(bars: int) -> float:
    return 1.4 + 0.19 * bars


def literal(text: str) -> str:
    """A user's text, with its dollar signs kept from starting a formula."""
    return text.replace("$", r"\$")
