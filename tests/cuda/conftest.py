"""The emulated GPU and the hardware."""

import pytest

import brinkbot
from brinkbot._cuda import device as device_module

from support.emulated_gpu import EmulatedGpu


@pytest.fixture
def emulated_gpu(monkeypatch):
    return EmulatedGpu().install(monkeypatch)


@pytest.fixture(params=["emulated", "hardware"])
def gpu(request):
    if request.param == "emulated":
        return request.getfixturevalue("emulated_gpu")
    try:
        return device_module.open_gpu()
    except brinkbot.InputError as error:
        pytest.skip(str(error))
