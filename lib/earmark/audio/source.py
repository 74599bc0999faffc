"""Where a file's bytes are: on disk, or inside a zip."""

import errno
import functools
import io
import threading
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from earmark.errors import EarmarkError

LARGEST_ZIPPED_BYTES = 1 << 30  # a zip's member is unpacked into memory


@functools.lru_cache(maxsize=128)
def _opened_zip(path: Path, changed: int, thread: int) -> zipfile.ZipFile:
    if path.with_suffix(".z01").exists():
        raise EarmarkError(f"{path} is one part of a split zip; unpack it with 7z, or join it with `zip -s 0`")
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise EarmarkError(f"{path} is damaged or not fully downloaded: {error}") from None


def open_zip(path: Path) -> zipfile.ZipFile:
    """Kept open, since reading a zip's directory for every clip would take quadratic time.

    Each thread gets its own: some releases of Python 3.12 and 3.13 misread a zip that threads share.
    """
    return _opened_zip(path, path.stat().st_ctime_ns, threading.get_ident())


@dataclass(frozen=True)
class Source:
    path: Path
    member: str | None = None
    span: tuple[float, float] | None = None  # seconds, where a clip is part of a recording

    def __str__(self) -> str:
        return str(self.path / self.member if self.member else self.path)

    def open(self) -> BinaryIO:
        if not self.member:
            return self.path.open("rb")
        archive = open_zip(self.path)
        if (size := archive.getinfo(self.member).file_size) > LARGEST_ZIPPED_BYTES:
            raise OSError(errno.EFBIG, "it unzips to over 1 GiB; unpack the zip", str(self))
        try:
            with archive.open(self.member) as member:
                return io.BytesIO(member.read(size + 1))  # no more than it declares, whatever it holds
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # damaged, encrypted or Deflate64
            raise OSError(errno.EIO, f"it cannot be unzipped: {error}", str(self)) from None

    def stamp(self) -> str:
        """Text that changes whenever the bytes may have, found without reading them."""
        status = self.path.stat()
        parts = self.path.absolute(), self.member, self.span, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return "|".join(map(str, parts))
