"""The kernel, which schedules phases on a GPU, and its compilation to PTX.

The phases aren't compiled again from Python: the kernel links the LLVM IR that numba produced for the CPU. LLVM's NVPTX
back end emits only correctly rounded arithmetic for it, so both devices compute the same bits.

A block simulates consecutive arenas. In a per-robot phase each thread has one robot, and in a per-arena phase the
block's first threads have one arena each. A barrier follows every phase.
"""

import enum
import functools
import hashlib
import re
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from brinkbot._cuda.errors import DeviceLimitError
from brinkbot._jit.cache import load_or_create_bytes

KERNEL_NAME = "run_phases"
MAX_BLOCK_THREADS = 256
_TRIPLE = "nvptx64-nvidia-cuda"
_ARCHITECTURE = "sm_75"  # The driver compiles PTX for this or any later architecture.
_PTX_VERSION = "+ptx81"  # The first with kernel parameters above 4 KiB
_HOST_ADDRESS_PREFIX = "numba.dynamic.globals."  # numba's name for a variable that holds an address in this process
# The functions without a body that the back end implements
_SUPPORTED_INTRINSICS = re.compile(
    r"llvm\.(nvvm|lifetime|assume|experimental\.noalias|mem(cpy|move|set)|vector\.reduce|[su](min|max)|[su]cmp|abs|fabs"
    r"|sqrt|floor|ceil|trunc|rint|round|copysign|(min|max)num|is\.fpclass|ct[lt]z|ctpop|fsh[lr]|bswap|bitreverse|trap"
    r"|[su](add|sub|mul)\.(sat|with\.overflow)|masked\.(load|store))\b"
)


class Stage(enum.IntFlag):
    """The stages of an epoch. A launch runs a reset, any number of steps and a measurement, each optionally."""

    RESET = 1
    STEP = 2
    MEASURE = 4


class KernelPhase(NamedTuple):
    """A phase as the kernel calls it."""

    entry_point: Any  # The numba compile result of a function of a context's address and a chunk
    context_offset: int  # In bytes, within the kernel's parameter `contexts`
    is_per_arena: bool
    stages: Stage


# The kernel's first parameter
LAUNCH = np.dtype(
    [(name, np.int32) for name in ("arena_count", "robot_count", "block_arena_count", "step_count", "stages", "unused")]
)

_PROLOGUE = """
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare void @llvm.nvvm.barrier.cta.sync.aligned.all(i32)

; numba calls the C library for these.
define double @sqrt(double %x) {{
  %root = call double @llvm.sqrt.f64(double %x)
  ret double %root
}}
define float @sqrtf(float %x) {{
  %root = call float @llvm.sqrt.f32(float %x)
  ret float %root
}}

define ptx_kernel void @{name}(
    ptr byval([6 x i32]) align 4 %launch, ptr %has_error, ptr byval([{word_count} x i64]) align 8 %contexts
) "nvvm.maxntid"="{max_threads}" {{
entry:
  %result = alloca i64
  %exception = alloca ptr
  %fields = load [6 x i32], ptr %launch, align 4
  %arena_count = extractvalue [6 x i32] %fields, 0
  %robot_count = extractvalue [6 x i32] %fields, 1
  %block_arena_count = extractvalue [6 x i32] %fields, 2
  %step_count = extractvalue [6 x i32] %fields, 3
  %stages = extractvalue [6 x i32] %fields, 4
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %first_arena = mul i32 %block, %block_arena_count

  ; The chunk of a per-robot phase
  %arena_offset = udiv i32 %thread, %robot_count
  %robot.arena32 = add i32 %first_arena, %arena_offset
  %robot.is_active = icmp ult i32 %robot.arena32, %arena_count
  %robot.first_arena = zext i32 %robot.arena32 to i64
  %robot.stop_arena = add nuw nsw i64 %robot.first_arena, 1
  %robot_index = urem i32 %thread, %robot_count
  %robot.first_robot = zext i32 %robot_index to i64
  %robot.stop_robot = add nuw nsw i64 %robot.first_robot, 1

  ; The chunk of a per-arena phase
  %arena.arena32 = add i32 %first_arena, %thread
  %is_in_block = icmp ult i32 %thread, %block_arena_count
  %is_in_batch = icmp ult i32 %arena.arena32, %arena_count
  %arena.is_active = and i1 %is_in_block, %is_in_batch
  %arena.first_arena = zext i32 %arena.arena32 to i64
  %arena.stop_arena = add nuw nsw i64 %arena.first_arena, 1
  %arena.first_robot = add i64 0, 0
  %arena.stop_robot = zext i32 %robot_count to i64
  br label %loop

loop:  ; The reset is tick 0, and the measurement is the last tick.
  %tick = phi i32 [0, %entry], [%next_tick, %phase{phase_count}]
  %next_tick = add i32 %tick, 1
  %is_first = icmp eq i32 %tick, 0
  %is_last = icmp ugt i32 %tick, %step_count
  %later_stage = select i1 %is_last, i32 {measure}, i32 {step}
  %tick_stage = select i1 %is_first, i32 {reset}, i32 %later_stage
  %stage = and i32 %tick_stage, %stages
  br label %phase0
"""
_PHASE = """
phase{index}:
  %common{index} = and i32 %stage, {stages}
  %is_due{index} = icmp ne i32 %common{index}, 0
  br i1 %is_due{index}, label %select{index}, label %phase{next}
select{index}:
  br i1 %{scope}.is_active, label %call{index}, label %barrier{index}
call{index}:
  %context{index} = getelementptr inbounds i8, ptr %contexts, i64 {offset}
  %status{index} = call i32 @"{symbol}"(ptr %result, ptr %exception, ptr %context{index}, i64 %{scope}.first_arena,
      i64 %{scope}.stop_arena, i64 %{scope}.first_robot, i64 %{scope}.stop_robot)
  %is_ok{index} = icmp eq i32 %status{index}, 0
  br i1 %is_ok{index}, label %barrier{index}, label %error{index}
error{index}:
  store i32 1, ptr %has_error
  br label %barrier{index}
barrier{index}:
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  br label %phase{next}
"""
_EPILOGUE = """
phase{phase_count}:
  br i1 %is_last, label %exit, label %loop
exit:
  ret void
}}
"""
_DECLARATION = 'declare i32 @"{symbol}"(ptr, ptr, ptr, i64, i64, i64, i64)\n'


def compile_kernel(phases: tuple[KernelPhase, ...], context_bytes: int) -> bytes:
    """Return the PTX of the kernel that runs `phases`, whose contexts occupy `context_bytes` in total.

    Raise `DeviceLimitError` if a phase uses a function or an array that exists only on the CPU.
    """
    source = _generate_source(phases, context_bytes)
    modules = [phase.entry_point.library._get_module_for_linking().as_bitcode() for phase in phases]
    key = hashlib.blake2b(b"".join([source.encode(), *modules]), digest_size=16).hexdigest()
    return load_or_create_bytes(f"kernel-{key}.ptx", functools.partial(_compile_to_ptx, source, modules))


def _generate_source(phases: tuple[KernelPhase, ...], context_bytes: int) -> str:
    symbols = [phase.entry_point.fndesc.llvm_func_name for phase in phases]
    parts = [_DECLARATION.format(symbol=symbol) for symbol in dict.fromkeys(symbols)]
    parts.append(
        _PROLOGUE.format(
            name=KERNEL_NAME,
            word_count=context_bytes // 8,
            max_threads=MAX_BLOCK_THREADS,
            phase_count=len(phases),
            **{name.lower(): int(stage) for name, stage in Stage.__members__.items()},
        )
    )
    for index, (phase, symbol) in enumerate(zip(phases, symbols, strict=True)):
        scope = "arena" if phase.is_per_arena else "robot"
        fields = {"scope": scope, "offset": phase.context_offset, "stages": int(phase.stages), "symbol": symbol}
        parts.append(_PHASE.format(index=index, next=index + 1, **fields))
    return "".join([*parts, _EPILOGUE.format(phase_count=len(phases))])


def _compile_to_ptx(source: str, bitcodes: list[bytes]) -> bytes:
    """Link the LLVM modules `bitcodes` into the kernel's `source`, inline them, and return the PTX."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(_ARCHITECTURE, _PTX_VERSION, opt=3)
    # numba's compiler may use the global context in another thread. A module must be closed before its context, which
    # the garbage collector doesn't ensure.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as kernel:
        kernel.triple, kernel.data_layout = _TRIPLE, str(machine.target_data)
        for bitcode in dict.fromkeys(bitcodes):
            module = llvm.parse_bitcode(bitcode, context)
            module.triple, module.data_layout = kernel.triple, kernel.data_layout
            kernel.link_in(module)  # Consumes `module`.
        _validate_global_variables(kernel)
        _inline_functions(kernel, machine)
        _validate_calls(kernel)
        return machine.emit_assembly(kernel).encode()


def _validate_global_variables(kernel: llvm.ModuleRef) -> None:
    if any(value.name.startswith(_HOST_ADDRESS_PREFIX) for value in kernel.global_variables):
        raise DeviceLimitError(
            "device = 'cuda': user code reads a global array that is larger than 1 MB or not contiguous, which stays "
            "in the CPU's memory; make the array a field of the task or the controller"
        )


def _inline_functions(kernel: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    for value in (*kernel.functions, *kernel.global_variables):
        if not value.is_declaration and value.name != KERNEL_NAME:
            value.linkage = "internal"
            if value.is_function:
                value.add_function_attribute("alwaysinline")
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(kernel, builder)


def _validate_calls(kernel: llvm.ModuleRef) -> None:
    missing_names = [
        value.name
        for value in (*kernel.functions, *kernel.global_variables)
        if value.is_declaration and not _SUPPORTED_INTRINSICS.match(value.name)
    ]
    if " = frem " in str(kernel):  # The back end would approximate it by a division.
        missing_names.append("fmod")
    if missing_names:
        names = sorted({re.sub(r"^llvm\.|^numba_|\..*", "", name) for name in missing_names})
        raise DeviceLimitError(
            f"device = 'cuda': user code calls {', '.join(names)}, which only the CPU has. On a GPU, compiled methods "
            "can use arithmetic, math.sqrt, and brinkbot's random numbers, but no libm function, no % or // of floats "
            "and no print"
        )
