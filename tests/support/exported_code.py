"""Run a controller in Python, C and Lua, from a seed, on an array of inputs with shape [step, channel]."""

import ctypes
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np

STRICT_C_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
_C_DRIVER = """
void run(uint64_t seed, int steps, const float *inputs, float *outputs) {
    controller_state state;
    for (unsigned byte = 0; byte < sizeof state; byte++) ((unsigned char *)&state)[byte] = 0x5a;
    controller_reset(&state, seed);
    for (int step = 0; step < steps; step++)
        controller_act(&state, inputs + step * CONTROLLER_INPUTS, outputs + step * CONTROLLER_OUTPUTS);
}
"""
_LUA_INTERPRETER = """
import sys, lupa.lua53
lua = lupa.lua53.LuaRuntime()
lua.globals().arg = lua.table(*sys.argv[2:])
lua.globals().dofile(sys.argv[1])
"""
_LUA_DRIVER = """
local module = dofile("controller.lua")
local controller, count = module.new(math.tointeger(arg[1])), #module.inputs
for _ = 1, arg[2] do
    local inputs = {string.unpack(("d"):rep(count), io.read(8 * count))}
    inputs[count + 1] = nil
    for _, output in ipairs(controller:act(inputs)) do io.write(string.pack("d", output)) end
end
"""


def run_in_python(controller, seed, inputs):
    controller.reset(seed)
    return np.array([controller.act(row) for row in inputs])


def run_in_c(controller, seed, inputs, flags=STRICT_C_FLAGS):
    """Compile the export of `controller` with `flags`, and return its outputs for `inputs` after a reset to `seed`."""
    library_path = Path(f"{uuid.uuid4().hex}.so").resolve()  # The dynamic loader caches libraries by path.
    command = ["gcc", *flags, "-shared", "-fPIC", "-nostdlib", "-x", "c", "-", "-o", library_path]
    subprocess.run(command, input=(controller.to_c() + _C_DRIVER).encode(), check=True)
    inputs = inputs.astype(np.float32)
    outputs = np.full((len(inputs), controller.channels.outputs), 9, np.float32)  # No valid output is 9.
    ctypes.CDLL(library_path).run(ctypes.c_uint64(seed), len(inputs), inputs.ctypes, outputs.ctypes)
    return outputs


def run_lua(script, *arguments, standard_input=b""):
    """Run `script` with the Lua 5.3 interpreter that lupa embeds, and return its standard output."""
    command = [sys.executable, "-c", _LUA_INTERPRETER, script, *map(str, arguments)]
    return subprocess.run(command, input=standard_input, stdout=subprocess.PIPE, check=True).stdout


def run_in_lua(controller, seed, inputs):
    Path("controller.lua").write_text(controller.to_lua())
    Path("run.lua").write_text(_LUA_DRIVER)
    output = run_lua("run.lua", seed, len(inputs), standard_input=inputs.astype(float).tobytes())
    return np.frombuffer(output).reshape(len(inputs), -1)
