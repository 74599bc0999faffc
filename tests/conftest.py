import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from earmark.recipes.catalog import Catalog
from helpers import REPOSITORY, run_earmark, saved_backbone, train_in_process, write_beeps

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that no worker is left with one at the end."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's feature cache and Kaggle account."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path_factory.mktemp("kaggle")))
        if data := os.environ.get("EARMARK_TEST_DATA"):  # so that YAMNet is not downloaded
            patch.setenv("EARMARK_BACKBONES", str(Path(data).resolve().parent / "models"))
        for name in ("KAGGLE_USERNAME", "KAGGLE_KEY", "KAGGLE_API_TOKEN"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("EARMARK_TEST_DATA"):
        pytest.skip("EARMARK_TEST_DATA is not set, so there is no real audio")
    return Path(os.environ["EARMARK_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def real_clips(real_data):
    return sorted((real_data / "esc10/audio").iterdir()) + sorted((real_data / "fsd-clips/audio").iterdir())


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Gives what `make(folder)` does. Only the first of xdist's workers to ask calls it."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def made(name, make):
        result = shared / f"{name}.pickle"
        with FileLock(shared / f"{name}.lock"):
            if not result.exists():
                result.write_bytes(pickle.dumps(make(tmp_path_factory.mktemp(name))))
        return pickle.loads(result.read_bytes())

    return made


@pytest.fixture(scope="session")
def wheel_environment(once):
    """Environment variables under which `earmark` comes from a freshly built wheel, not from the checkout."""

    def install(target):
        pip = [sys.executable, "-m", "pip", "-q"]
        subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", target, REPOSITORY], check=True)
        subprocess.run([*pip, "install", "--no-deps", "--target", target / "site", *target.glob("*.whl")], check=True)
        return {"PYTHONPATH": str(target / "site")}

    return once("wheel", install)


@pytest.fixture(scope="session")
def demo(once, wheel_environment):
    """`earmark demo`, run once from the wheel: its folder and what it printed."""
    home, result = once("demo", lambda home: (home, run_earmark("demo", cwd=home, env=wheel_environment)))
    assert result.returncode == 0, result.stderr
    return home / "runs/demo", result


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A folder with a tiny timm network, so that most tests need no hub."""
    return saved_backbone("test_efficientnet", tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def beeps(once):
    """A sigmoid model of three pitches, trained with no clip of "none of these"."""
    plan = Catalog().plan("scratch", epochs=12)
    return once("beeps", lambda home: train_in_process(write_beeps(home / "data"), home / "run", plan, (1, 2)))
