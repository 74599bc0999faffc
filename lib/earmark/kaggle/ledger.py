"""`submissions/`: each submission under a telling name, and a ledger with a row for each."""

import csv
import io
import re
import subprocess
from datetime import datetime
from itertools import count
from pathlib import Path
from shutil import which

from earmark.data.output import as_text
from earmark.files import write_whole
from earmark.tagging.model_file import Header

FOLDER = Path("submissions")
COLUMNS = ("file", "run", "recipe", "cv_metric", "cv_score", "commit", "leaderboard", "pretrained")


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True, text=True, check=False).stdout.strip()


def _commit() -> str:
    """The commit checked out where the command runs, marked if anything but the ledger has changed since."""
    commit = _git("describe", "--always", "--exclude=*") if which("git") else ""
    return f"{commit}-dirty" if commit and _git("diff", "--name-only", "HEAD", "--", ":/", f":!{FOLDER}") else commit


class Entry:
    """A submission that is about to be written."""

    def __init__(self, model: Path, header: Header, metric: str) -> None:
        self.model, self.recipe = model, header.plan.name
        self.pretrained = as_text(" ".join(header.plan.pretrained)) or "no"
        self.metric = metric if metric in header.validation or not header.validation else "lwlrap"
        self.score = f"{header.validation[self.metric]:.4f}" if self.metric in header.validation else ""
        stem = f"{datetime.now():%Y%m%d-%H%M}-{self.recipe}" + (f"-cv{self.score}" if self.score else "")
        paths = (FOLDER / f"{stem}{f'-{number}' if number > 1 else ''}.csv" for number in count(1))
        self.path = next(path for path in paths if not path.exists())

    def record(self) -> None:
        """Append a row, leaving whatever the user has typed into the earlier ones."""
        ledger = FOLDER / "ledger.csv"
        earlier = ledger.read_bytes() if ledger.exists() else b""
        row = [self.path.name, as_text(str(self.model)), self.recipe, self.metric, self.score, _commit()]
        added = io.StringIO()
        csv.writer(added, lineterminator="\n").writerows([*([] if earlier else [COLUMNS]), [*row, "", self.pretrained]])
        # A ledger from before the last column gets its heading.
        earlier = re.sub(rb"\A(.*,leaderboard)(?=\r?$)", rb"\1,pretrained", earlier, count=1, flags=re.MULTILINE)
        write_whole(ledger, (earlier and earlier.removesuffix(b"\n") + b"\n") + added.getvalue().encode())
