"""Files on disk: writing them whole, naming their content, finding those that ship with earmark."""

import hashlib
import os
import shutil
import time
import uuid
from pathlib import Path

from platformdirs import user_cache_path

from earmark.errors import EarmarkError

RENAME_PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 2)  # seconds


def _rename(partial: Path, path: Path) -> None:
    """Windows refuses while another process reads the target, as the progress bar and virus scanners briefly do."""
    for pause in RENAME_PAUSES:
        try:
            partial.replace(path)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    partial.replace(path)


def write_whole(path: Path, content: bytes | str) -> None:
    """Write beside `path`, then rename."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        _rename(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def digest_of(*parts: bytes | memoryview) -> str:
    """A short name for some content."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]


def cache_home() -> Path:
    """`EARMARK_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("EARMARK_CACHE") or user_cache_path("earmark")).absolute()


def project_folder(name: str) -> Path:
    """`notebooks` or `kernels`: inside the package when it came from a wheel, beside `lib` in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parents[1] / name


def shipped_notebooks() -> list[Path]:
    return sorted(project_folder("notebooks").glob("0*.ipynb"))


def require_space(folder: Path, needed: float, purpose: str) -> None:
    """Refuse work that would fill the disk. The folder need not exist yet."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if (free := shutil.disk_usage(existing).free) < needed:
        raise EarmarkError(f"{purpose} needs {needed / 1e9:.1f} GB in {folder}, where {free / 1e9:.1f} GB is free")


def copy_notebooks(folder: Path) -> list[Path]:
    """Copy the notebooks and the tutorial into a folder, never over one that has been changed."""
    copies = {folder / path.name: path.read_bytes() for path in sorted(project_folder("notebooks").glob("*.ipynb"))}
    if changed := [path for path, content in copies.items() if path.exists() and path.read_bytes() != content]:
        raise EarmarkError(f"{changed[0]} exists and differs; choose another folder")
    for path, content in copies.items():
        write_whole(path, content)
    return list(copies)
