"""Conversion between a `Machine` and the `MachineArrays` that batches store and compiled code runs."""

import functools

import numpy as np

from brinkbot.controllers.state_machine.machine import (
    BEHAVIOR_PARAMETERS,
    CONDITION_PARAMETERS,
    MAX_STATES,
    MAX_TRANSITIONS,
    Behavior,
    Condition,
    Machine,
    State,
    Transition,
)
from brinkbot.controllers.state_machine.policy import FLOOR_COLOR_COUNT, NEIGHBOR_COUNTS, RANDOM_BITS, MachineArrays
from brinkbot.core.portable_math import exp

_ABSENT = -1  # Fills the genes of the states, transitions and parameters that a machine lacks.
# A row of `genes` is the behaviour and its parameter, and then each transition's target, condition, `p` and `w`.
_STATE_GENE_COUNT, _TRANSITION_GENE_COUNT = 2, 4


def encode_machine(machine: Machine) -> MachineArrays:
    """Return new arrays for `machine`."""
    genes = np.full((MAX_STATES, _STATE_GENE_COUNT + MAX_TRANSITIONS * _TRANSITION_GENE_COUNT), _ABSENT, float)
    gains = np.zeros((MAX_STATES, 4), np.float32)
    spin_limits = np.zeros(MAX_STATES, np.int32)
    thresholds = np.zeros((MAX_STATES, FLOOR_COLOR_COUNT, NEIGHBOR_COUNTS, MAX_STATES - 1), np.int32)
    for source, state in enumerate(machine):
        genes[source, : 1 + len(state.values)] = state.behavior, *state.values
        for index, (target, condition, values) in enumerate(state.transitions):
            offset = _STATE_GENE_COUNT + index * _TRANSITION_GENE_COUNT
            genes[source, offset : offset + 2 + len(values)] = target, condition, *values
        gains[source] = get_gains(state)
        spin_limits[source] = state.values[0] if state.behavior == Behavior.EXPLORATION else 0
        thresholds[source] = _compute_thresholds(source, state.transitions)
    return MachineArrays(genes, gains, spin_limits, thresholds.reshape(-1, MAX_STATES - 1))


def decode_machine(genes: np.ndarray) -> Machine:
    """Return the machine with `genes` [state, gene]."""
    states = []
    for row in genes[genes[:, 0] != _ABSENT]:
        transitions = tuple(
            Transition(int(target), Condition(condition), tuple(values[: len(CONDITION_PARAMETERS[condition])]))
            for target, condition, *values in row[_STATE_GENE_COUNT:].reshape(MAX_TRANSITIONS, -1).tolist()
            if target != _ABSENT
        )
        behavior = Behavior(row[0])
        states.append(State(behavior, tuple(row[1 : 1 + len(BEHAVIOR_PARAMETERS[behavior])].tolist()), transitions))
    return tuple(states)


def write_machine(machine: Machine, arrays: MachineArrays) -> None:
    """Overwrite one controller's `arrays` with those of `machine`."""
    for target, source in zip(arrays, encode_machine(machine), strict=True):
        target[...] = source


def get_gains(state: State) -> tuple[int, int, int, int]:
    """Return the row of `MachineArrays.gains` for `state`."""
    strength = int(state.values[0]) if state.values else 0
    return {
        Behavior.EXPLORATION: (0, 0, 0, 1),
        Behavior.STOP: (0, 0, 0, 0),
        Behavior.PHOTOTAXIS: (-5, 1, 0, 1),
        Behavior.ANTI_PHOTOTAXIS: (-5, -1, 0, 1),
        Behavior.ATTRACTION: (-6, 0, strength, 1),
        Behavior.REPULSION: (-5, 0, -strength * strength, 1),
    }[state.behavior]


@functools.lru_cache(maxsize=4096)
def _compute_thresholds(source: int, transitions: tuple[Transition, ...]) -> np.ndarray:
    """Return the rows of `MachineArrays.thresholds` for the state at index `source`, which has `transitions`.

    Testing the transitions in random order until one fires is equivalent to testing all of them, and choosing uniformly
    among those that fire. This function sums over the subsets that can fire.
    """
    subsets: list[tuple[list[int], np.ndarray]] = [([], np.ones((FLOOR_COLOR_COUNT, NEIGHBOR_COUNTS)))]
    for transition in transitions:
        firing = _compute_firing_probabilities(transition.condition, transition.values)
        with_transition = [([*targets, transition.target], probability * firing) for targets, probability in subsets]
        subsets = with_transition + [(targets, probability * (1 - firing)) for targets, probability in subsets]
    probabilities = np.zeros((FLOOR_COLOR_COUNT, NEIGHBOR_COUNTS, MAX_STATES))
    for targets, probability in subsets:
        for target in targets or [source]:
            probabilities[..., target] += probability / max(len(targets), 1)
    return np.rint(probabilities.cumsum(axis=-1)[..., :-1] * 2**RANDOM_BITS).astype(np.int32)


@functools.lru_cache(maxsize=4096)
def _compute_firing_probabilities(condition: Condition, values: tuple[float, ...]) -> np.ndarray:
    """Return the probability that `condition` fires, in a shape that broadcasts to [floor colour, neighbour count]."""
    if condition == Condition.FIXED:
        return np.array(values)
    if condition < FLOOR_COLOR_COUNT:
        return np.where(np.arange(FLOOR_COLOR_COUNT)[:, None] == condition, values[0], 0)
    midpoint, steepness = values
    logistic = np.array([1 / (1 + exp(steepness * (midpoint - count))) for count in range(NEIGHBOR_COUNTS)])
    return logistic if condition == Condition.NEIGHBOR_COUNT else 1 - logistic
