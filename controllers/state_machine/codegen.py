"""The export description of a machine, which mirrors `MachineArrays.act` and traces the functions that it calls."""

import numpy as np

from brinkbot.controllers.export import maths
from brinkbot.controllers.export.description import KEY, OUTPUTS, Block, Description, input_term
from brinkbot.controllers.export.terms import Array, Term, reinterpret, where
from brinkbot.controllers.state_machine import policy
from brinkbot.controllers.state_machine.encoding import decode_machine
from brinkbot.controllers.state_machine.introspection import list_used_inputs
from brinkbot.controllers.state_machine.machine import Machine
from brinkbot.core.channels import Channels
from brinkbot.core.rng import COUNTER_INCREMENT

_SYMBOLIC_POLICY = maths.on_terms(
    policy,
    select=where,
    sqrt=maths.sqrt,
    hash_counter=maths.random_word,
    to_index=lambda index: index,
    get_float_bits=reinterpret,
)


def build_machine_description(arrays: policy.MachineArrays, channels: Channels) -> Description:
    """Return the description of the machine with `arrays`."""
    machine = decode_machine(arrays.genes)
    input_names, output_names = channels.names
    readings, wheels = Array("readings", np.zeros(channels.inputs)), Array("wheels", np.zeros(channels.outputs))
    sense = [
        Block(input_names[channel], [(readings[channel], input_term(channels, channel))])
        for channel in list_used_inputs(machine)
    ]
    update = _build_update_blocks(machine, arrays, readings, wheels)
    respond = [Block(name, [(OUTPUTS[channel], wheels[channel])]) for channel, name in enumerate(output_names)]
    return Description(f"A state machine with {len(machine)} states", channels, sense, update, respond)


def _build_update_blocks(machine: Machine, arrays: policy.MachineArrays, readings: Array, wheels: Array) -> list[Block]:
    """Return the blocks that compute `wheels` and the next state from `readings`."""
    labels = [f"{index}: {state.name} {state.format_parameters()}".strip() for index, state in enumerate(machine)]
    gains = Array("gains", arrays.gains[: len(machine)], constant=True, labels=labels)
    spin_limits = Array("spin_limits", arrays.spin_limits[: len(machine)], constant=True, labels=labels)
    row_count = len(machine) * policy.FLOOR_COLOR_COUNT * policy.NEIGHBOR_COUNTS
    thresholds = Array("thresholds", arrays.thresholds[:row_count], constant=True)
    state, next_state, was_active, spin_steps = (
        Array(name, [0])[0] for name in ("active_state", "next_state", "was_active", "spin_steps")
    )
    spin_direction = Array("spin_direction", [0.0])[0]

    # Exploration and stopping have zero gains, for which the steering command is 1.
    inner_wheel, command = _SYMBOLIC_POLICY.compute_steering(gains, state, readings)
    left, right = (gains[state, policy.SPEED] * where(inner_wheel == wheel, command, 1.0) for wheel in range(2))
    is_spinning = (spin_steps > 0).named("is_spinning")
    is_clear = _SYMBOLIC_POLICY.compute_obstacle_strength(readings) < policy.MIN_SQUARED_LENGTH
    sampled_steps = where(is_clear, 0, _SYMBOLIC_POLICY.sample_spin_steps(spin_limits[state], KEY[0]))
    behavior_assignments: list[tuple[Term, Term]] = [
        (wheels[0], where(is_spinning, spin_direction, left)),
        (wheels[1], where(is_spinning, 0.0 - spin_direction, right)),
        (spin_steps, where(is_spinning, spin_steps - 1, where(spin_limits[state] > 0, sampled_steps, 0))),
        (spin_direction, where(is_spinning, spin_direction, _SYMBOLIC_POLICY.get_spin_direction(readings))),
    ]
    sampled_state = _SYMBOLIC_POLICY.sample_next_state(thresholds, state, readings, KEY[0])
    is_staying = next_state == state
    return [
        Block("Advance the random number generator.", [(KEY[0], KEY[0] + 2 * COUNTER_INCREMENT % 2**32)]),
        Block("Enter the state that the previous step selected.", [(state, next_state)]),
        Block("Run its behaviour.", behavior_assignments),
        Block(
            "After its first step, test its transitions.", [(next_state, where(was_active > 0, sampled_state, state))]
        ),
        Block(
            "Leaving a state cancels its spin.",
            [(was_active, where(is_staying, 1, 0)), (spin_steps, where(is_staying, spin_steps, 0))],
        ),
    ]
