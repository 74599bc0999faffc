"""Downloads, from a server on loopback that answers as Zenodo does."""

import hashlib
import json
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from earmark.data import download as downloads
from earmark.data.download import download
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from helpers import needs, write_audio

NOISY = "FSDKaggle2019.audio_train_noisy"


@pytest.fixture
def server(tmp_path, monkeypatch):
    root, asked = tmp_path / "server", []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["User-Agent"].startswith("python-requests"):  # as Zenodo does
                return self.send_error(403)
            return super().do_GET()

        def log_message(self, *arguments):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{http.server_port}"
        monkeypatch.setattr(downloads, "ZENODO", address)
        monkeypatch.setattr(downloads, "ESC50", downloads.ESC50._replace(url=f"{address}/esc.zip"))
        yield SimpleNamespace(root=root, asked=asked, address=address)
        http.shutdown()


def md5(path):
    return f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}"


@pytest.fixture
def record(server, tmp_path):
    """A small FSDKaggle2019, whose noisy set Info-ZIP has split into parts. Gives the unpacked original."""
    source, files, rng = tmp_path / "source", server.root / "records/3612637/files", np.random.default_rng(0)
    (source / "FSDKaggle2019.meta").mkdir(parents=True)
    files.mkdir(parents=True)
    for part in ("curated", "noisy"):
        rows = "".join(f"{part}{index}.wav,tag{index % 2}\n" for index in range(5))
        (source / f"FSDKaggle2019.meta/train_{part}_post_competition.csv").write_text(f"fname,labels\n{rows}")
        for index in range(5):
            write_audio(source / f"FSDKaggle2019.audio_train_{part}/{part}{index}.wav", rng.uniform(-1, 1, 20000))
    for folder in source.iterdir():
        split = ["-s", "64k"] if folder.name == NOISY else []
        subprocess.run(["zip", "-qr", *split, files / f"{folder.name}.zip", folder.name], cwd=source, check=True)
    assert (files / f"{NOISY}.z03").exists()
    listing = [{"key": path.name, "size": path.stat().st_size, "checksum": md5(path)} for path in files.iterdir()]
    (server.root / "api/records").mkdir(parents=True)
    (server.root / "api/records/3612637").write_text(json.dumps({"files": listing}))
    return source


@needs("zip")
def test_a_record_arrives_ready_to_train_and_nothing_is_fetched_twice(server, record, tmp_path):
    assert not load_corpus(download("FSDKaggle2019", tmp_path / "data", noisy=False)).noisy
    corpus = load_corpus(download("fsdkaggle2019", tmp_path / "data"))
    assert (len(corpus.curated), len(corpus.noisy)) == (5, 5)
    assert all(clip.source.path.read_bytes() == (record / NOISY / clip.name).read_bytes() for clip in corpus.noisy)
    assert not list((tmp_path / "data").glob(f"{NOISY}.z*"))
    download("fsdkaggle2019", tmp_path / "data")
    fetched = [path for path in server.asked if "/files/" in path]
    assert len(fetched) == len(set(fetched)) == 6


@needs("zip")
def test_a_damaged_file_is_not_kept(server, record, tmp_path):
    (server.root / "records/3612637/files/FSDKaggle2019.meta.zip").write_text("damaged")
    with pytest.raises(EarmarkError, match=r"meta\.zip does not match its checksum"):
        download("fsdkaggle2019", tmp_path / "data")
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["FSDKaggle2019.audio_train_curated.zip"]


@needs("zip")
def test_the_disk_is_checked_before_any_file_is_fetched(server, record, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=450_000))  # the zips alone would fit
    with pytest.raises(EarmarkError, match="the download needs"):
        download("fsdkaggle2019", tmp_path / "data")
    assert server.asked == ["/api/records/3612637"]


def test_a_server_error_is_one_line(server, tmp_path):
    with pytest.raises(EarmarkError, match=r"cannot fetch .*2552860: HTTP 404"):
        download("fsdkaggle2018", tmp_path / "data")


@pytest.fixture
def esc50(server, tmp_path, monkeypatch):
    """A repository of two clips, whose table is the pinned one."""
    source = tmp_path / f"source/ESC-50-{downloads.ESC50_COMMIT}"
    for name in ("1-7-A-0.wav", "2-8-A-1.wav"):
        write_audio(source / "audio" / name, np.zeros(5 * 8000), 8000)
    (source / "meta").mkdir()
    rows = "1-7-A-0.wav,1,0,dog,True,7,A\n2-8-A-1.wav,2,1,cow,False,8,A\n"
    (table := source / "meta/esc50.csv").write_text(f"filename,fold,target,category,esc10,src_file,take\n{rows}")
    monkeypatch.setattr(downloads, "ESC50_TABLE_SHA256", hashlib.sha256(table.read_bytes()).hexdigest())
    monkeypatch.setattr(downloads, "ESC50", downloads.ESC50._replace(size=1000))
    return source


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda source: (source / "meta/esc50.csv").write_text("filename\n"), "does not match its checksum"),
        (lambda source: (source / "audio/2-8-A-1.wav").unlink(), "2-8-A-1.wav is missing"),
        (lambda source: write_audio(source / "audio/2-8-A-1.wav", np.zeros(8000), 8000), "lasts 1.0 s"),
        (None, "cannot be unpacked"),
    ],
)
def test_an_esc50_with_other_contents_is_not_kept(server, esc50, tmp_path, damage, reason):
    if damage:
        damage(esc50)
    shutil.make_archive(server.root / "esc", "zip", esc50.parent)
    if not damage:
        (server.root / "esc.zip").write_text("<html>Sign in to this network</html>")
    with pytest.raises(EarmarkError, match=reason):
        download("esc10", tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


def test_esc50_gets_a_label_table_with_its_folds_and_groups(server, esc50, tmp_path):
    shutil.make_archive(server.root / "esc", "zip", esc50.parent)
    clips = load_corpus(download("ESC-50", tmp_path / "data")).clips
    assert [(clip.tags, clip.fold, clip.group) for clip in clips] == [(("dog",), 1, "7"), (("cow",), 2, "8")]
    ten = download("esc10", tmp_path / "ten") / "labels.csv"
    assert ten.read_text() == "fname,labels,fold,group\n1-7-A-0.wav,dog,1,7\n"
