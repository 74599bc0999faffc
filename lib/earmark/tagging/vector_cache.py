"""An encoder's vectors in the cache, by the audio's content. They are written and read in blocks."""

import hashlib
import struct
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from earmark.audio.decode import Sound
from earmark.audio.source import Source
from earmark.audio.store import READER_VERSION, cache_root, note_file
from earmark.errors import UnreadableAudio
from earmark.files import digest_of, write_whole
from earmark.tagging.encoder import STEPS_PER_SECOND, Block, Encoder

HEADING = struct.Struct("<qqd")  # steps, dimensions and seconds; float16 rows follow
BLOCK_STEPS = 240


class VectorCache:
    """With `most_bytes`, nothing is added once the encoder's folder is that large."""

    def __init__(self, encoder: Encoder, most_bytes: float | None = None) -> None:
        self.encoder, self.most_bytes, self.root = encoder, most_bytes, cache_root()
        self.folder = self.root / f"vectors-{encoder.identity[:12]}"

    @cached_property
    def _bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob("*.f16"))

    def _content(self, source: Source) -> str:
        """A digest of the file, which is read only if it may have changed."""
        try:
            note = note_file(self.root, source, ".digest")
            with suppress(OSError):
                if digest := note.read_text():
                    return digest
            with source.open() as file:
                content = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        except OSError as error:
            raise UnreadableAudio(error.strerror or str(error)) from None
        digest = digest_of(content, f"{READER_VERSION}{source.span}".encode())
        with suppress(OSError):
            write_whole(note, digest)
        return digest

    def blocks(self, audio: Source | Sound, digest: str = "") -> Iterator[Block]:
        """As `Encoder.blocks`. `digest` names the content, if the caller knows it."""
        if isinstance(audio, Sound):
            return self.encoder.blocks(audio)
        path = self.folder / f"{digest or self._content(audio)}.f16"
        with suppress(OSError, struct.error), path.open("rb", buffering=0) as file:
            steps, dimensions, seconds = HEADING.unpack(file.read(HEADING.size))
            if steps and path.stat().st_size == HEADING.size + 2 * steps * dimensions:  # not cut short
                return _read(path, steps, dimensions, seconds)
        if self.most_bytes is not None and self._bytes >= self.most_bytes:
            return self.encoder.blocks(audio)
        return self._written(path, self.encoder.blocks(audio))

    def _written(self, path: Path, blocks: Iterator[Block]) -> Iterator[Block]:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial, steps = path.with_name(f".{uuid.uuid4().hex}.partial"), 0
        try:
            with partial.open("wb") as file:
                file.seek(HEADING.size)
                for block in blocks:
                    file.write(block.vectors.tobytes())
                    steps += len(block.vectors)
                    yield block
                file.seek(0)
                file.write(HEADING.pack(steps, block.vectors.shape[1], block.until))
            if self.most_bytes is not None:
                self._bytes += partial.stat().st_size
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _read(path: Path, steps: int, dimensions: int, seconds: float) -> Iterator[Block]:
    with path.open("rb") as file:
        file.seek(HEADING.size)
        for first in range(0, steps, BLOCK_STEPS):
            vectors = np.empty((min(BLOCK_STEPS, steps - first), dimensions), np.float16)
            file.readinto(vectors.data)
            yield Block(vectors, min(seconds, (first + BLOCK_STEPS) / STEPS_PER_SECOND))
