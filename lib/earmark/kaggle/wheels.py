"""The libraries that run an ONNX graph, for a kernel whose image may lack them and which has no internet."""

import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.files import cache_home, digest_of
from earmark.messages import say

WHEELS = "wheels"  # their folder in the package's zip
LIBRARIES = ("onnxruntime", "onnx", "protobuf", "ml_dtypes")
EXPORTER = ("onnxscript", "onnx_ir")
KAGGLE_PYTHON, KAGGLE_PLATFORMS = "3.12", ("manylinux_2_28_x86_64", "manylinux2014_x86_64")


def onnx_wheels(records: bool = False) -> list[Path]:
    """Kaggle's builds of the versions that are installed here. pip fetches them once.

    A kernel that `records` a network as a graph needs torch's exporter too.
    """
    wanted = [f"{name}=={version(name)}" for name in (*LIBRARIES, *(EXPORTER if records else ()))]
    folder = cache_home() / WHEELS / digest_of(" ".join([KAGGLE_PYTHON, *wanted]).encode())
    if not folder.exists():
        say("Fetching onnxruntime for the kernel")
        folder.parent.mkdir(parents=True, exist_ok=True)
        platforms = [f"--platform={platform}" for platform in KAGGLE_PLATFORMS]
        options = ["--no-deps", "--only-binary=:all:", f"--python-version={KAGGLE_PYTHON}", *platforms]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = Path(scratch) / WHEELS
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", str(fetched), *options, *wanted]
            if (pip := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
                reason = pip.stderr.strip().rpartition("\n")[2]
                raise EarmarkError(f"pip cannot fetch the onnxruntime that the kernel needs: {reason}")
            fetched.rename(folder)
    return sorted(folder.glob("*.whl"))


def add_wheels(package_folder: Path) -> Path | None:
    """Make the wheels that came with the package importable, after whatever the image has. Gives their folder."""
    libraries = package_folder / WHEELS / "unpacked"
    for wheel in package_folder.glob(f"{WHEELS}/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(libraries)
    if not libraries.exists():
        return None
    sys.path.append(str(libraries))
    return libraries
