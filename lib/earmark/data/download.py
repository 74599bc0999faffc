"""Fetching the public data sets into folders that `earmark train` reads."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pooch
import requests
from stream_unzip import UnzipError, stream_unzip

from earmark.audio.source import Source
from earmark.data.tables import read_table, write_table
from earmark.errors import EarmarkError, choose
from earmark.files import require_space
from earmark.messages import say

ZENODO = "https://zenodo.org"
ZENODO_RECORDS = {"fsdkaggle2018": 2552860, "fsdkaggle2019": 3612637}
UNPACKED_RATIO = 1.5  # WAV files against their zip, rounded up
TIMEOUT_SECONDS = 60
SPLIT_SIGNATURE = b"PK\x07\x08"  # precedes the first entry of a split zip


class Remote(NamedTuple):
    name: str
    url: str
    checksum: str
    size: int


# The address and checksum that soundata uses; the size is an upper bound.
ESC50 = Remote(
    "ESC-50-master.zip",
    "https://github.com/karoldvl/ESC-50/archive/master.zip",
    "md5:7771e4b9d86d0945acce719c7a59305a",
    700_000_000,
)


def download(name: str, folder: Path | None = None, noisy: bool = True) -> Path:
    """Fetch a data set, by default into `data/NAME`. The same call again keeps the files that are complete."""
    name = name.lower().replace("-", "")
    record = choose("data set", name, {**ZENODO_RECORDS, "esc50": 0, "esc10": 0})
    folder = folder or Path("data") / name
    pooch.get_logger().setLevel("WARNING")
    try:
        _download_record(record, folder, noisy) if record else _download_esc(folder, name == "esc10")
    except requests.RequestException as error:
        address = error.request.url if error.request else name
        reason = f"HTTP {error.response.status_code}" if error.response is not None else "the connection failed"
        raise EarmarkError(f"cannot fetch {address}: {reason}; the same command goes on from there") from None
    return folder


def _zenodo_files(record: int) -> list[Remote]:
    """Zenodo's own list of a record's files, with their sizes and checksums."""
    response = requests.get(f"{ZENODO}/api/records/{record}", timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    files = [(PurePosixPath(file["key"]).name, file["checksum"], file["size"]) for file in response.json()["files"]]
    address = f"{ZENODO}/records/{record}/files/{{}}?download=1"
    return sorted(Remote(name, address.format(name), checksum, size) for name, checksum, size in files)


def _download_record(record: int, folder: Path, noisy: bool) -> None:
    # earmark reads plain zips as they are, so only the noisy set's split zip is unpacked.
    remotes = [remote for remote in _zenodo_files(record) if not (folder / Path(remote.name).stem).is_dir()]
    parts = [remote for remote in remotes if "audio_train_noisy" in remote.name]  # .z01 to .z06, then .zip
    plain, parts = [remote for remote in remotes if remote not in parts], parts if noisy else []
    _fetch([*plain, *parts], folder, unpacked=parts)
    if parts:
        _unpack([folder / part.name for part in parts], folder / Path(parts[0].name).stem, (".wav",))


def _download_esc(folder: Path, only_ten: bool) -> None:
    audio = folder / "audio"
    if not audio.is_dir():
        _fetch([ESC50], folder, unpacked=[ESC50])
        _unpack([folder / ESC50.name], audio, (".wav", "/esc50.csv", "/LICENSE"))
    if not (folder / "labels.csv").exists():
        table = read_table(Source(audio / "esc50.csv")).rename(columns={"category": "labels", "src_file": "group"})
        table = table[table.esc10 == "True"] if only_ten else table
        write_table(table.set_index("fname")[["labels", "fold", "group"]], folder / "labels.csv")


def _fetch(remotes: Sequence[Remote], folder: Path, unpacked: Sequence[Remote]) -> None:
    missing = sum(remote.size for remote in remotes if not (folder / remote.name).exists())
    require_space(folder, missing + UNPACKED_RATIO * sum(remote.size for remote in unpacked), "the download")
    for remote in remotes:
        say(remote.name)
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 20, timeout=TIMEOUT_SECONDS)
        try:
            pooch.retrieve(remote.url, remote.checksum, remote.name, folder, downloader=downloader)
        except ValueError:
            raise EarmarkError(f"{remote.name} does not match its checksum, so it was not kept; try again") from None


def _chunks(parts: Sequence[Path]) -> Iterator[bytes]:
    for index, part in enumerate(parts):
        with part.open("rb") as file:
            if index == 0:
                yield file.read(len(SPLIT_SIGNATURE)).removeprefix(SPLIT_SIGNATURE)
            yield from iter(lambda: file.read(1 << 20), b"")


def _unpack(parts: Sequence[Path], target: Path, endings: tuple[str, ...]) -> None:
    """Unpack some of a zip's files into one flat folder, which appears only when whole. The zip is then deleted."""
    say(f"Unpacking {target.name}")
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        for raw_name, _, chunks in stream_unzip(_chunks(parts)):
            name, content = raw_name.decode(errors="replace"), b"".join(chunks)
            if name.endswith(endings):
                (partial / PurePosixPath(name.replace("\\", "/")).name).write_bytes(content)
    except UnzipError as error:
        raise EarmarkError(f"{parts[-1]} cannot be unpacked: {type(error).__name__}") from None
    partial.rename(target)
    for part in parts:
        part.unlink()
