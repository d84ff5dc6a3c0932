"""The GPU scheduler of phases, which runs a simulation on a copy of its state in device memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brinkbot._cuda.device import Device
from brinkbot._cuda.kernel import LAUNCH, MAX_BLOCK_THREADS, KernelPhase, Stage, compile_kernel
from brinkbot._cuda.memory import DeviceMirror
from brinkbot._jit.function_pointers import CompiledObject, compile_entry_point
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.envs.swarm.simulation import Schedule, SwarmSimulation
from brinkbot.envs.swarm.step import CHUNK_TYPE
from brinkbot.robots.phases import Phase

SELF_CHECK_STEPS = 50
SELF_CHECK_ARENAS = 3
_TARGET_BLOCK_COUNT = 1024  # Larger blocks use more lanes in per-arena phases, but too few leave multiprocessors idle.
_kernels: dict[tuple[Any, ...], bytes] = {}  # PTX by the phases' functions, context types and stages


class DeviceError(RuntimeError):
    """Raised if a phase raises an exception on the GPU, which doesn't preserve the exception."""


class DeviceProgram(NamedTuple):
    """A kernel, and the contexts of its phases with the addresses of `mirror`."""

    ptx: bytes
    contexts: np.ndarray  # One record with all their bytes
    mirror: DeviceMirror


def validate_device_settings(settings: SwarmConfig) -> None:
    """Raise `InputError` unless a GPU can simulate `settings`."""
    if settings.physics != "planar":
        raise InputError(f"device = 'cuda': needs physics = 'planar', not {settings.physics!r}")
    if settings.robots > MAX_BLOCK_THREADS:
        raise InputError(f"device = 'cuda': robots = {settings.robots}, expected at most {MAX_BLOCK_THREADS} per arena")
    if settings.has_random_task:
        raise InputError(
            f"device = 'cuda': `make` of {settings.name} draws random numbers, but all arenas share one result of it; "
            "draw from `robot.stream` in `begin` instead"
        )


class DeviceSimulation:
    """A copy of `simulation` on `device`. `simulation` must allow concurrent chunks."""

    def __init__(self, device: Device, simulation: SwarmSimulation) -> None:
        self.device = device
        self.simulation = simulation
        phases = simulation.phases
        self.mirror = DeviceMirror(device, tuple(phase.context for phase in (*phases.reset, *phases.step)))
        self._has_error = device.arrays.zeros(1, np.int32)

    def create_program(self, before_step: Sequence[Phase] = (), after_tick: Sequence[Phase] = ()) -> DeviceProgram:
        """Upload further phases, to run `before_step` and `after_tick`, and return the program that includes them."""
        phases = self.simulation.phases
        schedule = Schedule([*phases.reset, *after_tick], [*before_step, *phases.step, *after_tick], phases.measure)
        mirror = DeviceMirror(self.device, tuple(phase.context for phase in (*before_step, *after_tick)), self.mirror)
        staged_phases = _merge_stages(schedule)
        contexts = bytearray()
        locations: dict[int, tuple[int, int]] = {}  # The byte offset and the type hash, by the `id` of a context
        for phase, _ in staged_phases:
            if id(phase.context) not in locations:
                compiled_context = CompiledObject(mirror.translate_addresses(phase.context))
                locations[id(phase.context)] = len(contexts), compiled_context.type_hash
                contexts += compiled_context.get_bytes()
                contexts += bytes(-len(contexts) % 8)
        key = tuple((phase.function, *locations[id(phase.context)], stages) for phase, stages in staged_phases)
        if key not in _kernels:
            kernel_phases = tuple(
                KernelPhase(
                    compile_entry_point(phase.function, phase.context, CHUNK_TYPE),
                    locations[id(phase.context)][0],
                    phase.is_per_arena,
                    stages,
                )
                for phase, stages in staged_phases
            )
            _kernels[key] = compile_kernel(kernel_phases, len(contexts))
        record_type = np.dtype([("words", np.int64, len(contexts) // 8)])
        return DeviceProgram(_kernels[key], np.frombuffer(contexts, record_type), mirror)

    def run_program(self, program: DeviceProgram, stages: Stage, step_count: int, arena_count: int) -> None:
        """Run the `stages` of `program`, with `step_count` steps, in the first `arena_count` arenas. Wait for them."""
        robot_count = self.simulation.settings.robots
        warp_arena_count = max(1, 32 // robot_count)
        max_arena_count = MAX_BLOCK_THREADS // robot_count
        block_arena_count = min(max(warp_arena_count, arena_count // _TARGET_BLOCK_COUNT), max_arena_count)
        launch = np.array([(arena_count, robot_count, block_arena_count, step_count, stages, 0)], LAUNCH)
        block_count = -(-arena_count // block_arena_count)
        arguments = launch, self._has_error, program.contexts
        self.device.launch_kernel(program.ptx, block_count, block_arena_count * robot_count, arguments)
        if self.device.download_array(self._has_error)[0]:
            self._has_error[0] = 0
            raise DeviceError(
                f"user code for {self.simulation.settings.name} raised an exception on the GPU; "
                "run it with device = 'cpu' for the message"
            )


def _merge_stages(schedule: Schedule[list[Phase]]) -> list[tuple[Phase, Stage]]:
    """Return each phase of `schedule` once, with its stages. The phases that only a reset has must come first."""
    reset_keys = [(phase.function, id(phase.context)) for phase in schedule.reset]
    step_keys = [(phase.function, id(phase.context)) for phase in schedule.step]
    return [
        *((phase, Stage.RESET) for phase, key in zip(schedule.reset, reset_keys, strict=True) if key not in step_keys),
        *(
            (phase, Stage.RESET | Stage.STEP if key in reset_keys else Stage.STEP)
            for phase, key in zip(schedule.step, step_keys, strict=True)
        ),
        *((phase, Stage.MEASURE) for phase in schedule.measure),
    ]
