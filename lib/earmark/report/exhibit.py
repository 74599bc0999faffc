"""What a notebook's cell shows: figures and tables under the words that explain them, and source code."""

import base64
import html
import inspect
import io
from functools import partial
from typing import Any

import pandas as pd
from IPython.display import HTML, display
from matplotlib.figure import Figure
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer


class Exhibit:
    """A heading, an explanation in HTML, and what it explains. Strings among the `contents` are HTML too.

    A function gives None in place of an exhibit that does not apply to a run.
    """

    def __init__(self, title: str, text: str, *contents: Figure | pd.DataFrame | str | None) -> None:
        self.title, self.text = title, text
        self.contents = [content for content in contents if content is not None]

    def _parts(self) -> list[Figure | pd.DataFrame | str]:
        heading = f"<h2>{html.escape(self.title)}</h2>" if self.title else ""
        return [f"{heading}<p>{self.text}</p>", *self.contents]

    def _ipython_display_(self) -> None:
        for part in self._parts():
            display(HTML(part) if isinstance(part, str) else part)

    def as_html(self) -> str:
        """What a notebook would show, for a page that is made without one."""
        return "".join(f'<div class="output_subarea">{_as_html(part, self.title)}</div>' for part in self._parts())


def picture(figure: Figure, kind: str, description: str) -> str:
    """An `img` element that holds the figure as a "png" or a "jpeg"."""
    content = io.BytesIO()
    figure.savefig(content, format=kind)
    encoded = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/{kind};base64,{encoded}">'


def _as_html(part: Figure | pd.DataFrame | str, title: str) -> str:
    if isinstance(part, Figure):
        return picture(part, "png", title)
    return part.to_html() if isinstance(part, pd.DataFrame) else part


def show_all(*exhibits: Exhibit | None) -> None:
    """Show those that apply."""
    display(*filter(None, exhibits))


def source(*things: Any, folded: bool = False) -> HTML:
    """The code of earmark's functions, classes or objects' classes, as it is installed. Others are only named.

    `folded` shows a line for each, which opens on a click.
    """
    parts, whole = [], (inspect.unwrap(thing.func if isinstance(thing, partial) else thing) for thing in things)
    for thing in dict.fromkeys(t if inspect.isroutine(t) or inspect.isclass(t) else type(t) for t in whole):
        name = f"<code>{html.escape(f'{thing.__module__}.{thing.__name__}')}</code>"
        if not thing.__module__.startswith("earmark."):
            parts.append(f"<div>{name}</div>")
            continue
        style = HtmlFormatter(noclasses=True, prestyles="font: 12px/1.3 monospace; white-space: pre; overflow-x: auto")
        code = highlight(inspect.getsource(thing), PythonLexer(), style)
        about = html.escape((thing.__doc__ or "").partition("\n")[0].replace("`", ""))
        summary = f"<summary>{name} {about if folded else ''}</summary>"
        parts.append(f'<details{"" if folded else " open"}>{summary}<div style="color: black">{code}</div></details>')
    return HTML("".join(parts))
