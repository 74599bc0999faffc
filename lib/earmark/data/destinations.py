"""The files that a user asks a command to write: checked before the work, and never written over a person's."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from earmark.data.written import JOURNAL, Origin, has_form, origin_of, record
from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.messages import say

INPUT_TABLE = r"labels|annotations|sample_submission|train(_curated|_noisy)?|.*_post_competition.*"
RUN_FILE = (
    r"(jobs|notebooks)/.*|(oof|submission|skipped|suspects)\.csv|(run|metrics)\.json|report\.html|.*\.safetensors"
)
LONGEST_NAME_BYTES = 255


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[Path] = (),
    *,
    forms: Mapping[Path | None, str] | None = None,
    in_folders: Iterable[Path] = (),
) -> None:
    """Refuse outputs that cannot be written, are inputs or each other, or may hold a person's work.

    `outputs` are files that the user named, with None for an option that was not given. `in_folders` are files that the
    command names, in a folder that the user chose. Write both with `write_output`, so that a rerun may replace them.
    `forms` has a pattern for how an output starts. A CSV file of that form which no journal knows is taken for an
    earlier output, and `write_output` keeps a copy of it.
    """
    named = list(filter(None, outputs))
    paths = [*named, *in_folders]
    _refuse_overlap(paths, inputs)
    for path in paths:
        require_writable(path)
        _refuse_run_file(path)
        if path.exists() and (origin := origin_of(path)) not in (Origin.MODEL, Origin.COMMAND):
            if path not in named:
                raise EarmarkError(f"a file that may hold corrections, {path}, exists; choose another folder")
            _refuse_persons_file(path, origin, (forms or {}).get(path))


def _refuse_overlap(outputs: list[Path], inputs: Iterable[Path]) -> None:
    places: dict[Path, Path] = {}
    for path in outputs:
        if (place := Path(os.path.realpath(path))) in places:
            raise EarmarkError(f"two outputs would both be {path}; give each its own name")
        places[place] = path
    for folder in {folder for place in places for folder in place.parents} & places.keys():
        raise EarmarkError(f"{places[folder]} cannot be both a file and a folder of outputs")
    for path in inputs if places else ():
        if output := places.get(Path(os.path.realpath(path))):
            raise EarmarkError(f"{output} is one of this command's inputs; choose another output")


def require_writable(path: Path) -> None:
    """Refuse a file that could not be made or replaced. Its folders need not exist yet, and are not made."""
    if any(len(os.fsencode(part)) > LONGEST_NAME_BYTES for part in path.parts):
        raise EarmarkError(f"cannot write {path}: the name is too long")
    folder = next(folder for folder in (*path.parents, Path()) if os.path.lexists(folder))
    if not folder.is_dir():
        raise EarmarkError(f"cannot write {path}: {folder} is not a folder")
    if path.exists() and not path.is_file():
        raise EarmarkError(f"{path} exists and is not a file; choose another output")
    for file in (path, path.with_name(JOURNAL)):
        if file.exists() and not os.access(file, os.W_OK):
            raise EarmarkError(f"cannot write {file}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=folder).close()  # permission bits know nothing of quotas or network shares
    except OSError as error:
        raise EarmarkError(f"cannot write {path}: {error.strerror}") from None


def _refuse_run_file(path: Path) -> None:
    place = Path(os.path.realpath(path))
    for folder in place.parents:
        if re.fullmatch(RUN_FILE, place.relative_to(folder).as_posix()) and (folder / "run.json").exists():
            raise EarmarkError(f"{path} is one of a run's own files; choose another output")


def _refuse_persons_file(path: Path, origin: Origin, form: str | None) -> None:
    if origin is Origin.PERSON:
        reason = "was corrected or confirmed after earmark wrote it"
    elif not path.stat().st_size:  # as mktemp leaves it
        return
    elif re.fullmatch(INPUT_TABLE, path.stem.lower()):
        reason = "looks like one of the data's own tables"
    elif form and path.suffix.lower() == ".csv" and has_form(path, form):
        return
    else:
        reason = "exists, and may hold your own work"
    raise EarmarkError(f"{path} {reason}; move it, or choose another output")


@contextmanager
def replacing(path: Path, *, model_labels: bool = False) -> Iterator[None]:
    """Around code that writes `path` itself; see `write_output`."""
    # Looked at again, since a table can be corrected while a long scan runs.
    if path.is_file() and path.stat().st_size and origin_of(path) not in (Origin.MODEL, Origin.COMMAND):
        names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
        copy = shutil.copy2(path, next(name for name in names if not name.exists()))
        say(f"{path} may hold corrections, so it is kept as {copy}")
    yield
    record(path, Origin.MODEL if model_labels else Origin.COMMAND)


def write_output(path: Path, content: bytes | str, *, model_labels: bool = False) -> None:
    """Write a file that passed `check_outputs`. `model_labels` are no truth until a person has been over them."""
    with replacing(path, model_labels=model_labels):
        write_whole(path, content)
