"""The choices made from GPUs, against a mock of torch.cuda. None of this shows that a real card works."""

import os

import pytest
import torch

from earmark.errors import EarmarkError
from earmark.execution import cards
from earmark.tagging import hardware

OLD = "CUDA error: no kernel image is available for execution on the device\nCompile with..."
FULL, TAKEN = "CUDA error: out of memory", "CUDA error: CUDA-capable device(s) is/are busy or unavailable"


@pytest.fixture
def machine(monkeypatch):
    """Call it with each card's error, or None for a card that works."""

    def install(*errors):
        def ones(size, device):
            if errors[device.index]:
                raise RuntimeError(errors[device.index])
            return torch.zeros(size)

        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)

    return install


@pytest.mark.parametrize("errors", [[FULL], [TAKEN], [OLD, FULL]])
def test_a_busy_gpu_does_not_become_the_cpu(machine, errors):
    machine(*errors)
    with pytest.raises(EarmarkError, match="the GPU is busy"):
        hardware.best_device.__wrapped__()


def test_a_card_that_torch_cannot_use_gives_way_to_the_next_or_to_the_cpu(machine, capsys):
    machine(OLD, None)
    assert hardware.best_device.__wrapped__() == torch.device("cuda:1")
    machine(OLD)
    assert hardware.best_device.__wrapped__().type == "cpu" and "no kernel image" in capsys.readouterr().err


def test_only_cards_that_work_get_jobs(machine, monkeypatch):
    machine(OLD, None, FULL, None)
    monkeypatch.setattr(cards, "off_this_process", lambda work: work())  # a child would not see the mock
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,5,3,GPU-ab")
    assert cards.gpus.__wrapped__() == ["5", "GPU-ab"]


def test_work_on_a_gpu_happens_in_a_process_that_has_ended(machine):
    machine()
    assert cards.off_this_process(os.getpid) == os.getpid()
    machine(None)
    with pytest.raises(ProcessLookupError):
        os.kill(cards.off_this_process(os.getpid), 0)
    with pytest.raises(ValueError, match="seven"):
        cards.off_this_process(int, "seven")
    with pytest.raises(EarmarkError, match="crashed"):
        cards.off_this_process(os._exit, 1)


@pytest.mark.parametrize(("free", "values"), [(1 << 30, 1 << 19), (80 << 30, 6_000_000)])
def test_a_step_fits_the_cards_free_memory(monkeypatch, free, values):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 80 << 30))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device: 1000)
    assert hardware.values_per_step(torch.device("cuda")) == values
