"""Where the cache lives, and where it keeps what was learnt from reading a file."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from earmark.audio.source import Source
from earmark.files import digest_of

FEATURE_VERSION = 1  # raise it when the same samples and settings would give other features
READER_VERSION = 2  # raise it when the same file would give other samples


def cache_root(home: Path | None = None) -> Path:
    """Inside `home`, else `EARMARK_CACHE`, else the user's cache folder."""
    return (
        Path(home or os.environ.get("EARMARK_CACHE") or user_cache_path("earmark")).absolute() / f"v{FEATURE_VERSION}"
    )


def note_file(root: Path, source: Source, suffix: str) -> Path:
    """A name that changes with the source's bytes, and with how they are read."""
    return root / "summaries" / f"{digest_of(os.fsencode(f'{READER_VERSION}|{source.stamp()}'))}{suffix}"
