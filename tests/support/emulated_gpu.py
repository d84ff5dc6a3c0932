"""A stand-in for the GPU that runs a kernel's schedule on the CPU, in separate memory and in reverse thread order."""

import numpy as np

import brinkbot
from brinkbot._cuda import kernel
from brinkbot._cuda.kernel import Stage
from brinkbot._jit.function_pointers import BoundFunctionPointer
from brinkbot._simd.vectors import allocate_aligned
from brinkbot.envs.swarm import cuda
from brinkbot.robots.phases import Chunk


class EmulatedGpu:
    arrays = np

    def __init__(self):
        self.kernels = {}  # The phases, by the bytes that stand for their PTX

    def compile_kernel(self, phases, context_bytes):
        key = str(len(self.kernels)).encode()
        self.kernels[key] = phases, context_bytes
        return key

    def install(self, monkeypatch):
        """Make `device = "cuda"` select this object for the duration of a test."""
        monkeypatch.setattr("brinkbot._cuda.device.open_gpu", lambda: self)
        monkeypatch.setattr(cuda, "compile_kernel", self.compile_kernel)
        monkeypatch.setattr(cuda, "_kernels", {})
        return self

    def start_thread(self):
        pass

    def allocate_bytes(self, byte_count):
        buffer = allocate_aligned((byte_count,), np.uint8)
        buffer[:] = 0xAB
        return buffer

    def get_address(self, array):
        return array.ctypes.data

    def upload_bytes(self, source, target):
        target[:] = source

    def download_array(self, source):
        return source.copy()

    def launch_kernel(self, ptx, block_count, thread_count, arguments):
        (launch,), has_error, contexts = arguments
        arena_count, robot_count, block_arena_count, step_count, stages, _ = launch.tolist()
        assert thread_count == block_arena_count * robot_count
        assert (block_count - 1) * block_arena_count < arena_count <= block_count * block_arena_count
        arenas = range(arena_count)[::-1]
        arena_chunks = [Chunk(arena, arena + 1, 0, robot_count) for arena in arenas]
        robots = range(robot_count)[::-1]
        robot_chunks = [Chunk(arena, arena + 1, robot, robot + 1) for arena in arenas for robot in robots]
        calls = []
        for phase in self.kernels[ptx][0]:
            address = phase.entry_point.library.get_pointer_to_function(phase.entry_point.fndesc.llvm_func_name)
            call = BoundFunctionPointer(address, contexts.ctypes.data + phase.context_offset)
            calls.append((call, phase.stages, arena_chunks if phase.is_per_arena else robot_chunks))
        try:
            for stage in (Stage.RESET, *[Stage.STEP] * step_count, Stage.MEASURE):
                for call, phase_stages, chunks in calls:
                    for chunk in chunks if stage & phase_stages & stages else ():
                        call(chunk)
        except Exception:
            has_error[0] = 1


def evaluate_random_controllers(settings, device, count=6):
    problem = brinkbot.Problem({"robots": 5, "steps": 15} | settings, device=device)
    return problem.evaluate(problem.cell.components.controller_factory.create(0, 0, range(count)), seed=7)


def compile_last_kernel(emulated_gpu):
    return kernel.compile_kernel(*list(emulated_gpu.kernels.values())[-1]).decode()
