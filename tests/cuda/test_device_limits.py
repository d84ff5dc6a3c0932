"""The GPU's refusals, and the properties of its results that the emulation's NumPy arrays would hide."""

import copy
import gc
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

import brinkbot
from brinkbot._cuda import kernel
from brinkbot._cuda.errors import DeviceLimitError
from brinkbot._cuda.memory import DeviceMirror
from brinkbot.envs.swarm.env_stepper import DeviceEnvStepper
from brinkbot.envs.swarm.gymnasium_env import _sum_columns_pairwise

from support.emulated_gpu import compile_last_kernel, evaluate_random_controllers

STRIDED_TABLE = np.arange(8.0)[::2]


def make_foraging_env(device, **settings):
    return gym.make_vec("brinkbot/Foraging-v0", 3, device=device, robots=4, observation="raw", **settings)


def test_cpu_vector_env_can_be_copied():
    env = make_foraging_env("cpu")
    env.reset(seed=0)
    env_copy, actions = copy.deepcopy(env), env.action_space.sample()
    np.testing.assert_equal(env_copy.step(actions), env.step(actions))


def test_pairwise_sum_equals_numpy_sum():
    rng = np.random.default_rng(0)
    for column_count in range(1, kernel.MAX_BLOCK_THREADS + 1):
        values = rng.normal(size=(20, column_count))
        np.testing.assert_array_equal(_sum_columns_pairwise(values), values.sum(axis=1))


def test_vector_env_returns_contiguous_device_arrays(emulated_gpu):
    env = make_foraging_env("cuda", steps=1)
    env.reset(seed=0)
    observations, rewards, _, _, info = env.step(env.action_space.sample())
    assert all(array.flags.c_contiguous for array in (*observations.values(), rewards, *info.values()))


def test_vector_env_self_check_compares_observations(emulated_gpu, monkeypatch):
    run_tick = DeviceEnvStepper.run_tick

    def run_tick_with_wrong_observations(self, **options):
        observations, info_rows = run_tick(self, **options)
        return 1 - observations, info_rows

    monkeypatch.setattr(DeviceEnvStepper, "run_tick", run_tick_with_wrong_observations)
    with pytest.raises(brinkbot.InputError, match=r"'observation\.bits' differs from the CPU's in step 1"):
        make_foraging_env("cuda")


def test_insufficient_memory_after_the_warmup_stops_the_study(emulated_gpu, monkeypatch):
    def raise_memory_error(byte_count):
        raise DeviceLimitError(f"needs another {byte_count} bytes")

    monkeypatch.setattr("brinkbot.execution.runner.precompile_cells", lambda *_: None)
    monkeypatch.setattr(emulated_gpu, "allocate_bytes", raise_memory_error)
    study = {"task": "foraging", "robots": 3, "epochs": 3, "steps": 5, "replicates": 2}
    with pytest.raises(brinkbot.InputError, match="needs another"):
        brinkbot.run(study, out="cuda", device="cuda", progress=False)


@pytest.mark.parametrize("value", ["left", np.zeros(1, [("x", float)])[0]], ids=["string", "record"])
def test_field_with_a_host_address_is_refused(value, emulated_gpu):
    with pytest.raises(brinkbot.InputError, match="expected numbers and arrays"):
        DeviceMirror(emulated_gpu, (value,)).translate_addresses((value,))


class CallCounter(NamedTuple):
    count: np.ndarray

    def act(self, memory, inputs, outputs, stream):
        self.count[0] += 1
        outputs[:] = STRIDED_TABLE[self.count[0] % 4] > 1


class CallCounters(brinkbot.ControllerKind):
    def random(self, rng):
        return CallCounter(np.zeros(1, np.int64))

    class Mutation(brinkbot.Variation):
        def change(self, controller, rng):
            pass


def test_modified_controller_and_global_array_on_the_host_are_refused(emulated_gpu):
    settings = {"task": "foraging", "controller": CallCounters, "robots": 1, "steps": 5}
    problem = brinkbot.Problem(settings, device="cuda")
    with pytest.raises(brinkbot.InputError, match="may modify its arrays only in an adaptation"):
        problem.evaluate(problem.cell.components.controller_factory.create(0, 0, range(2)), seed=0)
    with pytest.raises(brinkbot.InputError, match="global array"):
        compile_last_kernel(emulated_gpu)


class Sawtooth(NamedTuple):
    period: np.ndarray

    def act(self, memory, inputs, outputs, stream):
        outputs[:] = inputs.sum() % self.period[0]


class Sawtooths(CallCounters):
    def random(self, rng):
        return Sawtooth(np.full(1, 0.7))


def test_float_remainder_is_refused(emulated_gpu):
    problem = brinkbot.Problem({"task": "foraging", "controller": Sawtooths, "robots": 1, "steps": 5}, device="cuda")
    problem.evaluate(problem.cell.components.controller_factory.create(0, 0, range(1)), seed=0)
    with pytest.raises(brinkbot.InputError, match="user code calls fmod,") as exception_info:
        compile_last_kernel(emulated_gpu)
    # Collecting the compiler's frames as part of a reference cycle must not free an LLVM module after its context.
    exception_info.value.cycle = exception_info.value
    del exception_info
    gc.collect()


class SharedCounter(NamedTuple):
    count: np.ndarray

    def act(self, memory, inputs, outputs, stream):
        self.count[0] += 1
        outputs[:] = self.count[0] % 5 > 2


class SharedCounters(CallCounters):
    def random(self, rng):
        return SharedCounter(np.zeros(1, np.int64))


def test_self_check_detects_dependence_on_robot_order(gpu):
    with pytest.raises(brinkbot.InputError, match="differ from the CPU's"):
        evaluate_random_controllers({"task": "obstacle-avoidance", "controller": SharedCounters}, "cuda")
