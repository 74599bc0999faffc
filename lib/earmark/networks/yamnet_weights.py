"""YAMNet's published weights and tags: finding the file, fetching it once, and reading it."""

import contextlib
import hashlib
import os
import threading
import zipfile
from pathlib import Path

import torch

from earmark.errors import EarmarkError
from earmark.files import cache_home
from earmark.messages import say
from earmark.networks.backbones import FOLDERS_VARIABLE
from earmark.networks.tflite import quantised_constants
from earmark.networks.yamnet import LAYERS, YAMNet

URL = (
    "https://storage.googleapis.com/download.tensorflow.org/models/tflite/task_library/audio_classification/android/"
    "lite-model_yamnet_classification_tflite_1.tflite"
)
SHA256 = "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de"
FILE = Path("yamnet/yamnet.tflite")  # under EARMARK_BACKBONES, or under `weights` in the cache
TAGS_MEMBER = "yamnet_label_list.txt"
TIMEOUT_SECONDS = 6.0


def yamnet_file() -> Path:
    """The checked file: from under `EARMARK_BACKBONES`, else from the cache, into which it is downloaded once.

    Raises `EarmarkError` within seconds where it is in neither and cannot be fetched.
    """
    if (folder := os.environ.get(FOLDERS_VARIABLE)) and (given := Path(folder) / FILE).is_file():
        if not _is_intact(given):
            raise EarmarkError(f"{given} is not YAMNet's published file (its SHA-256 differs); replace or remove it")
        return given
    cached = cache_home() / "weights" / FILE
    if not (cached.is_file() and _is_intact(cached)):
        _download(cached)
    return cached


def pretrained_yamnet() -> YAMNet:
    """YAMNet with its published weights in float32, all of them trainable."""
    constants = [torch.from_numpy(constant) for constant in quantised_constants(yamnet_file().read_bytes())]
    # The file has each layer's weight, then its bias. Its filters have time before frequency, and input channels
    # last; a depthwise filter has its output channels there.
    for place, layer in enumerate(LAYERS):
        constants[2 * place] = constants[2 * place].permute((3, 0, 2, 1) if layer.groups > 1 else (0, 3, 2, 1))
    network = YAMNet()
    network.load_state_dict(dict(zip(network.state_dict(), constants, strict=True)))
    return network


def yamnet_tags() -> list[str]:
    """The names of YAMNet's 521 AudioSet tags, in the order of its logits. Some hold commas."""
    with zipfile.ZipFile(yamnet_file()) as appended:
        return appended.read(TAGS_MEMBER).decode().splitlines()


def _is_intact(path: Path) -> bool:
    return hashlib.sha256(path.read_bytes()).hexdigest() == SHA256


def _download(target: Path) -> None:
    import pooch
    import requests

    def failure(reason: str) -> EarmarkError:
        advice = f"save {URL} as FOLDER/{FILE.as_posix()} and set {FOLDERS_VARIABLE}=FOLDER"
        return EarmarkError(f"cannot fetch YAMNet's weights ({reason}); {advice}")

    if os.environ.get("HF_HUB_OFFLINE", "0") not in ("", "0"):
        raise failure("HF_HUB_OFFLINE is set")

    def knock() -> None:
        with contextlib.suppress(requests.RequestException):  # the download itself will say what is wrong
            requests.head(URL, timeout=2 * TIMEOUT_SECONDS)

    # A request's timeout leaves out the name lookup, and starts again for each of the host's many addresses.
    knocking = threading.Thread(target=knock, daemon=True)
    knocking.start()
    knocking.join(TIMEOUT_SECONDS)
    if knocking.is_alive():
        raise failure("the server did not answer")
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)
    try:
        pooch.retrieve(URL, f"sha256:{SHA256}", target.name, target.parent, downloader=downloader)
    except requests.HTTPError as error:
        raise failure(f"HTTP {error.response.status_code}") from None
    except requests.RequestException:
        raise failure("the connection failed") from None
    except ValueError:
        raise failure("the download does not match its checksum") from None
    except OSError as error:
        raise failure(f"cannot write to {target.parent}: {error.strerror}") from None
    say(f"Downloaded YAMNet's weights to {target}")
