"""`report.html`: the executed notebooks without their code, scores first, in one file that needs no network."""

import functools
import html
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.files import write_whole

if TYPE_CHECKING:  # each kind of report does without the other's imports
    from nbconvert import HTMLExporter

    from earmark.report.exhibit import Exhibit

SECTIONS = ("04_ensemble", "05_submission", "03_train", "01_eda", "02_features")
LEFT_OUT = {"parameters", "injected-parameters", "how-to"}  # cell tags
JOBS = "Click on a job for its settings, its network and its training curves."
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d232b; max-width: 60rem; margin: 0 auto; padding: 1rem; }
header { color: #667; border-bottom: 1px solid #dde; padding-bottom: .5rem; }
section + section, details + section { border-top: 1px solid #dde; margin-top: 2rem; }
summary { cursor: pointer; font-weight: 600; padding: .3rem 0; }
img { max-width: 100%; height: auto; }
pre { white-space: pre-wrap; }
table { border-collapse: collapse; border: 0; font-size: .9rem; margin: .8rem 0; font-variant-numeric: tabular-nums; }
th, td { border: 0; border-bottom: 1px solid #dde; padding: .2rem .7rem; text-align: right; }
tbody th { text-align: left; }
.output_subarea { overflow-x: auto; }
.output_subarea:has(tbody tr:nth-child(31)) { max-height: 36rem; overflow-y: auto; }
.anchor-link, .prompt, details h1 { display: none; }
"""


@functools.cache
def html_exporter() -> "HTMLExporter":
    """With its template compiled."""
    import nbformat
    from nbconvert import HTMLExporter

    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    exporter.log.setLevel("ERROR")
    exporter.from_notebook_node(nbformat.v4.new_notebook())
    return exporter


def _body(path: Path) -> str:
    """The notebook's findings: without its parameters, or the cells that teach."""
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if not LEFT_OUT & set(cell.metadata.get("tags", []))]
    for cell in notebook.cells:
        if cell.cell_type == "code":  # progress bars and warnings go to stderr
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return html_exporter().from_notebook_node(notebook)[0]


def write_report(notebooks: Path, path: Path, title: str, notes: Sequence[str] = ()) -> None:
    """The page of the executed notebooks in that folder, under these notes."""
    parts = []
    for section in SECTIONS:
        found = sorted(p for p in notebooks.glob(f"{section}*.ipynb") if not p.stem.endswith(".unfinished"))
        if section == "03_train" and found:  # one per job, folded away
            names = [html.escape(job.stem.removeprefix("03_train-")) for job in found]
            jobs = [
                f"<details><summary>{name}</summary>{_body(job)}</details>"
                for name, job in zip(names, found, strict=True)
            ]
            parts.append(f"<section><h1>Training</h1><p>{JOBS}</p>{''.join(jobs)}</section>")
        else:
            parts += [f"<section>{_body(notebook)}</section>" for notebook in found]
    _write_page(path, title, notes, parts)


def write_exhibits(exhibits: Iterable["Exhibit"], path: Path, title: str, notes: Sequence[str] = ()) -> None:
    """The same page for a run that has no notebooks."""
    shown = "".join(exhibit.as_html() for exhibit in exhibits)
    _write_page(path, title, notes, [f"<section><h1>Scores</h1>{shown}</section>"])


def _write_page(path: Path, title: str, notes: Sequence[str], parts: Sequence[str]) -> None:
    name = f"earmark report: {html.escape(title)}"
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{name}</title>'
    body = "".join([f"<header>{name}</header>", *(f"<p>{html.escape(note)}</p>" for note in notes), *parts])
    write_whole(
        path, f'<!doctype html><html lang="en"><head>{head}<style>{STYLE}</style></head><body>{body}</body></html>'
    )
