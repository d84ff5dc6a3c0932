"""The phases' independence of the order of robots, of threads, and of the other arenas in a batch."""

import threading

import numpy as np
import pytest

from brinkbot.envs.swarm.simulation import SwarmSimulation
from brinkbot.envs.swarm.step import run_phases
from brinkbot.robots.phases import Chunk

from support.helpers import read_first_cell

STEP_COUNT = 40
ALL_SENSORS = "proximity+light+ground+neighbors"
CASES = {
    "crowd": {"task": "homing", "robots": 45, "packet_loss": 0.2, "wheel_noise": 0.1, "observation": "raw"},
    "faults": {"task": "foraging", "robots": 7, "sensors": ALL_SENSORS, "random_sensors": 5, "slow_wheels": 1},
    "e-puck": {"task": "aggregation", "arena": "home", "robot_model": "e-puck", "robots": 20, "sensors": ALL_SENSORS},
    "single": {"task": "two-regions", "robots": 1},
}


def create_simulation(case, seeds, **options):
    settings = read_first_cell(**CASES[case], controller="neural-network", steps=STEP_COUNT).components.task
    simulation = SwarmSimulation(settings, len(seeds), **options)
    simulation.reset_episodes(seeds)
    return simulation


def simulate_epoch(simulation, seeds, run_schedule):
    """Run an epoch of random actions, calling `run_schedule(name)`. Return the bytes of each arena's trajectory."""
    state = simulation.state
    rngs = [np.random.default_rng(seed) for seed in seeds]
    frames = []
    run_schedule("reset")
    for _ in range(STEP_COUNT):
        state.actions[:] = [rng.random(state.actions.shape[1:]) < 0.9 for rng in rngs]
        run_schedule("step")
        run_schedule("measure")
        arrays = state.observations[..., : simulation.channel_count], state.measures, state.robots["score"][..., None]
        frames.append(np.concatenate(arrays, axis=-1))
    assert state.robots["distance_covered"].min() > 0
    return [trajectory.tobytes() for trajectory in np.stack(frames, axis=1)]


def simulate_sequentially(case, seeds):
    simulation = create_simulation(case, seeds)
    shape = simulation.state.robots.shape
    return simulate_epoch(simulation, seeds, lambda name: run_phases(getattr(simulation.calls, name), *shape))


def run_phase_for_robot(simulation, phase, arena, robot):
    """Run the part of `phase` that the thread of `robot` in `arena` is responsible for."""
    call, robot_count = simulation.binder.bind_phase(phase), simulation.settings.robots
    if not phase.is_per_arena:
        call(Chunk(arena, arena + 1, robot, robot + 1))
    elif robot == 0:
        call(Chunk(arena, arena + 1, 0, robot_count))


@pytest.mark.parametrize("case", CASES)
def test_arena_is_independent_of_batch_size_and_composition(case):
    seeds = list(range(45 if case == "single" else 7))
    expected = [simulate_sequentially(case, [seed])[0] for seed in seeds]
    assert len(set(expected)) == len(seeds)
    assert simulate_sequentially(case, seeds) == expected
    assert simulate_sequentially(case, seeds[::-2]) == expected[::-2]


@pytest.mark.parametrize("case", CASES)
def test_reversed_robot_order_gives_same_bytes(case):
    seeds = [0, 1]
    simulation = create_simulation(case, seeds, is_concurrent=True)

    def run_in_reverse(name):
        for phase in getattr(simulation.phases, name):
            for arena, robot in reversed(list(np.ndindex(simulation.state.robots.shape))):
                run_phase_for_robot(simulation, phase, arena, robot)

    assert simulate_epoch(simulation, seeds, run_in_reverse) == simulate_sequentially(case, seeds)


@pytest.mark.parametrize("case", ["crowd", "faults"])
def test_one_thread_per_robot_gives_same_bytes(case):
    seeds = [0, 1] if case == "faults" else [0]
    simulation = create_simulation(case, seeds, is_concurrent=True)
    expected = simulate_sequentially(case, seeds)  # This also compiles the phases.
    assert simulation.calls  # Binds the contexts before the threads start.
    barriers = [threading.Barrier(simulation.settings.robots, timeout=60) for _ in seeds]

    def run_thread(name, arena, robot):
        for phase in getattr(simulation.phases, name):
            run_phase_for_robot(simulation, phase, arena, robot)
            barriers[arena].wait()

    def run_in_threads(name):
        indices = np.ndindex(simulation.state.robots.shape)
        threads = [threading.Thread(target=run_thread, args=(name, *index)) for index in indices]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    assert simulate_epoch(simulation, seeds, run_in_threads) == expected


def test_unused_sensors_have_no_phases():
    def list_modules(sensors):
        simulation = SwarmSimulation(read_first_cell(task="aggregation", sensors=sensors).components.task)
        modules = {phase.function.__module__ for phase in simulation.phases.step}
        return {module.rpartition(".")[2] for module in modules if ".sensors." in module}

    assert list_modules("ground") == {"ground"}
    assert list_modules("proximity+light") == {"proximity", "light"}
