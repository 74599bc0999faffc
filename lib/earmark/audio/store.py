"""Where the cache lives, and where it keeps what was learnt from reading a file."""

import os
from pathlib import Path

from earmark.audio.source import Source
from earmark.files import cache_home, digest_of

FEATURE_VERSION = 1  # raise it when the same samples and settings would give other features
READER_VERSION = 2  # raise it when the same file would give other samples


def cache_root(home: Path | None = None) -> Path:
    """Inside `home`, else the user's cache."""
    return Path(home or cache_home()).absolute() / f"v{FEATURE_VERSION}"


def note_file(root: Path, source: Source, suffix: str) -> Path:
    """A name that changes with the source's bytes, and with how they are read."""
    return root / "summaries" / f"{digest_of(os.fsencode(f'{READER_VERSION}|{source.stamp()}'))}{suffix}"
