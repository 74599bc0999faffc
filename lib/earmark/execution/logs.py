"""What a job's log says of when and with what it ran."""

import platform
from contextlib import suppress
from datetime import datetime
from importlib import metadata
from pathlib import Path

from earmark import __version__

PACKAGES = ("torch", "fastai", "timm", "numpy", "scipy", "librosa", "soundfile", "soxr", "av", "pandas", "papermill")


def log_line(path: Path, line: str) -> None:
    """Append a line, with the time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S} {line}\n")


def package_versions() -> dict[str, str]:
    """Of Python, earmark and the installed packages that bear on results."""
    versions = {"python": platform.python_version(), "earmark": __version__}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
