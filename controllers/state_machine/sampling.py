"""Random machines, and random values of their components."""

import numpy as np

from brinkbot.controllers.state_machine.machine import (
    BEHAVIOR_PARAMETERS,
    CONDITION_PARAMETERS,
    Behavior,
    Condition,
    Machine,
    Parameter,
    State,
    Transition,
    find_reachable_states,
)
from brinkbot.core.portable_math import exp, log

_EXTRA_TRANSITION_PROBABILITY = 0.3  # Each further transition makes a state's others less likely to matter.


def sample_machine(max_states: int, rng: np.random.Generator) -> Machine:
    """Return a random machine of 2 to `max_states` reachable states, or of one state if `max_states` is 1."""
    state_count = int(rng.integers(min(2, max_states), max_states + 1))
    while True:
        machine = tuple(
            sample_state(rng)._replace(transitions=sample_transitions(source, state_count, rng))
            for source in range(state_count)
        )
        if len(find_reachable_states(machine)) == state_count:
            return machine


def sample_state(rng: np.random.Generator) -> State:
    """Return a state with a random behaviour and no transitions."""
    behavior = Behavior(int(rng.integers(len(Behavior))))
    return State(behavior, tuple(sample_value(parameter, rng) for parameter in BEHAVIOR_PARAMETERS[behavior]))


def sample_transitions(source: int, state_count: int, rng: np.random.Generator) -> tuple[Transition, ...]:
    """Return one or two random transitions for state `source`, or none if `state_count` is 1."""
    transition_count = 0 if state_count == 1 else 1 + (rng.random() < _EXTRA_TRANSITION_PROBABILITY)
    return tuple(sample_transition(sample_target(source, state_count, rng), rng) for _ in range(transition_count))


def sample_target(source: int, state_count: int, rng: np.random.Generator) -> int:
    """Return a random state index other than `source`."""
    return (source + int(rng.integers(1, state_count))) % state_count


def sample_transition(target: int, rng: np.random.Generator) -> Transition:
    """Return a transition to `target` with a random condition."""
    condition = Condition(int(rng.integers(len(Condition))))
    values = tuple(sample_value(parameter, rng) for parameter in CONDITION_PARAMETERS[condition])
    return Transition(target, condition, values)


def sample_value(parameter: Parameter, rng: np.random.Generator) -> float:
    """Return a positive value of `parameter`, from an equal mixture of a uniform and a log-uniform distribution.

    Probabilities per step and spin lengths act as time scales, so small values need a finer resolution.
    """
    low = _get_resolution(parameter)
    high = parameter.high + low
    value = rng.uniform(low, high) if rng.random() < 0.5 else low * exp(rng.random() * log(high / low))
    return _round_value(parameter, value - low / 2)


def perturb_value(parameter: Parameter, value: float, rng: np.random.Generator) -> float:
    """Return `value` times a log-uniform factor from 1/e to e, and at least one unit of its last decimal away."""
    change = value * (exp(rng.uniform(-1, 1)) - 1)
    return _round_value(parameter, value + max(abs(change), _get_resolution(parameter)) * (1 if change > 0 else -1))


def _get_resolution(parameter: Parameter) -> float:
    """Return the unit of the last decimal of `parameter`, which is also the least value that the search uses."""
    return float(1 / 10**parameter.decimals)


def _round_value(parameter: Parameter, value: float) -> float:
    return float(min(max(round(value, parameter.decimals), _get_resolution(parameter)), parameter.high))
