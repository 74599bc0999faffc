"""Fetching the public data sets into folders that `earmark train` reads."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pooch
import requests
import soundfile
from stream_unzip import UnzipError, stream_unzip

from earmark import __version__
from earmark.audio.source import Source
from earmark.data.tables import read_table, write_table
from earmark.errors import EarmarkError, choose
from earmark.files import require_space
from earmark.messages import say

ZENODO = "https://zenodo.org"
ZENODO_RECORDS = {"fsdkaggle2018": 2552860, "fsdkaggle2019": 3612637}
UNPACKED_RATIO = 1.5  # WAV files against their zip, rounded up
TIMEOUT_SECONDS = 60
HEADERS = {"User-Agent": f"earmark/{__version__}"}  # Zenodo refuses the default one
SPLIT_SIGNATURE = b"PK\x07\x08"  # precedes the first entry of a split zip


class Remote(NamedTuple):
    name: str
    url: str
    checksum: str | None
    size: int


# GitHub makes archives on demand and does not promise the same bytes, so the contents are checked instead.
ESC50_COMMIT = "33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6"
ESC50 = Remote(
    f"ESC-50-{ESC50_COMMIT}.zip",
    f"https://github.com/karolpiczak/ESC-50/archive/{ESC50_COMMIT}.zip",
    None,
    700_000_000,  # an upper bound
)
ESC50_TABLE_SHA256 = "ca660da60191a97de289983a05821c9382d852a38a2ba8428980816b68cf6246"
ESC50_CLIP_SECONDS = 5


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
        raise EarmarkError(f"cannot fetch {address}: {reason}; run the same command again to resume") from None
    return folder


def _zenodo_files(record: int) -> list[Remote]:
    """Zenodo's own list of a record's files, with their sizes and checksums."""
    response = requests.get(f"{ZENODO}/api/records/{record}", headers=HEADERS, timeout=TIMEOUT_SECONDS)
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


def _esc_fault(audio: Path) -> str | None:
    """How the unpacked files differ from the pinned commit's. Unpacking has checked each against its CRC."""
    table = audio / "esc50.csv"
    if not table.exists() or hashlib.sha256(table.read_bytes()).hexdigest() != ESC50_TABLE_SHA256:
        return "esc50.csv does not match its checksum"
    for name in read_table(Source(table)).fname:
        try:
            seconds = soundfile.info(audio / name).duration
        except soundfile.LibsndfileError:
            return f"{name} is missing or damaged"
        if abs(seconds - ESC50_CLIP_SECONDS) > 0.1:
            return f"{name} lasts {seconds:.1f} s"
    return None


def _download_esc(folder: Path, only_ten: bool) -> None:
    audio = folder / "audio"
    if not audio.is_dir():
        _fetch([ESC50], folder, unpacked=[ESC50])
        try:
            _unpack([folder / ESC50.name], audio, (".wav", "/esc50.csv", "/LICENSE"), _esc_fault)
        except EarmarkError as error:
            (folder / ESC50.name).unlink()  # it has no checksum, so the next try would take it for complete
            raise EarmarkError(f"{error}, so it was not kept; try again") from None
    if not (folder / "labels.csv").exists():
        table = read_table(Source(audio / "esc50.csv")).rename(columns={"category": "labels", "src_file": "group"})
        table = table[table.esc10 == "True"] if only_ten else table
        write_table(table.set_index("fname")[["labels", "fold", "group"]], folder / "labels.csv")


def _fetch(remotes: Sequence[Remote], folder: Path, unpacked: Sequence[Remote]) -> None:
    missing = sum(remote.size for remote in remotes if not (folder / remote.name).exists())
    require_space(folder, missing + UNPACKED_RATIO * sum(remote.size for remote in unpacked), "the download")
    for remote in remotes:
        say(remote.name)
        downloader = pooch.HTTPDownloader(
            progressbar=True, chunk_size=1 << 20, headers=HEADERS, timeout=TIMEOUT_SECONDS
        )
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


def _unpack(
    parts: Sequence[Path],
    target: Path,
    endings: tuple[str, ...],
    fault_in: Callable[[Path], str | None] = lambda _: None,
) -> None:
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
        fault = fault_in(partial)
    except UnzipError as error:
        fault = f"it cannot be unpacked ({type(error).__name__})"
    if fault:
        shutil.rmtree(partial)
        raise EarmarkError(f"{parts[-1].name}: {fault}")
    partial.rename(target)
    for part in parts:
        part.unlink()
