"""Mutation and crossover of machines. Every result is a valid machine of AutoMoDe-Chocolate."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.controllers.state_machine import sampling
from brinkbot.controllers.state_machine.encoding import decode_machine, write_machine
from brinkbot.controllers.state_machine.machine import (
    BEHAVIOR_PARAMETERS,
    CONDITION_PARAMETERS,
    MAX_TRANSITIONS,
    Machine,
    Parameter,
    find_reachable_states,
    replace_item,
    replace_transition,
)
from brinkbot.controllers.state_machine.policy import MachineArrays
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.rng import create_numpy_generator
from brinkbot.core.validation import require_range

# An edit takes a machine and the index of one of its states. It returns the same machine if it isn't applicable.
Edit = Callable[[Machine, int, np.random.Generator], Machine]


class MachineMutation(Variation):
    """Mutation that edits random parameters, behaviours, transitions and states, and deletes unreachable states."""

    edit_count: Annotated[float, require_range(1, 20)] = 1.5
    """Mean number of edits per mutation. The number is geometrically distributed, and at least 1."""

    def change(self, controller: MachineArrays, rng: np.random.Generator) -> None:
        machine = self._apply_random_edit(decode_machine(controller.genes), rng)
        while rng.random() * self.edit_count >= 1:
            machine = self._apply_random_edit(machine, rng)
        write_machine(machine, controller)

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        for member, rng_state in enumerate(rng_states):  # The results need no validation.
            self.change(select_rows(controllers.arrays, member), create_numpy_generator(rng_state))

    def _apply_random_edit(self, machine: Machine, rng: np.random.Generator) -> Machine:
        while True:
            edit = _EDIT_POOL[rng.integers(len(_EDIT_POOL))]
            edited = edit(machine, int(rng.integers(len(machine))), rng)
            if edited != machine and len(edited) <= max(len(machine), self.kind.max_states):
                return _select_states(edited, find_reachable_states(edited), rng)


def recombine_machines(parent: Machine, mate: Machine, rng: np.random.Generator) -> Machine:
    """Return the states of `parent` before a random cut point, followed by those of `mate` from that point on."""
    cut_point = int(rng.integers(min(len(parent), max(len(mate) - 1, 1)))) + 1
    combined = parent[:cut_point] + mate[cut_point:]
    child = _select_states(combined, list(range(len(combined))), rng)
    return _select_states(child, find_reachable_states(child), rng)


def _select_states(machine: Machine, indices: list[int], rng: np.random.Generator) -> Machine:
    """Return a machine of the states at `indices`, in that order, without the transitions to other states.

    A state that is left without transitions gets random ones.
    """
    states = []
    for source, state in enumerate(machine[index] for index in indices):
        transitions = tuple(
            transition._replace(target=indices.index(transition.target))
            for transition in state.transitions
            if transition.target in indices
        )
        states.append(state._replace(transitions=transitions or sampling.sample_transitions(source, len(indices), rng)))
    return tuple(states)


def _perturb_values(
    parameters: tuple[Parameter, ...], values: tuple[float, ...], rng: np.random.Generator
) -> tuple[float, ...]:
    """Return `values` with one random element perturbed, if there is any."""
    if not values:
        return values
    index = int(rng.integers(len(values)))
    return replace_item(values, index, sampling.perturb_value(parameters[index], values[index], rng))


def _perturb_behavior(machine: Machine, source: int, rng: np.random.Generator) -> Machine:
    state = machine[source]
    values = _perturb_values(BEHAVIOR_PARAMETERS[state.behavior], state.values, rng)
    return replace_item(machine, source, state._replace(values=values))


def _replace_behavior(machine: Machine, source: int, rng: np.random.Generator) -> Machine:
    return replace_item(machine, source, sampling.sample_state(rng)._replace(transitions=machine[source].transitions))


def _create_transition_edit(edit: Callable[[Machine, int, int, np.random.Generator], Machine]) -> Edit:
    """Return an `Edit` that passes the index of a random transition of the state to `edit`."""

    def edit_random_transition(machine: Machine, source: int, rng: np.random.Generator) -> Machine:
        transition_count = len(machine[source].transitions)
        return edit(machine, source, int(rng.integers(transition_count)), rng) if transition_count else machine

    return edit_random_transition


@_create_transition_edit
def _perturb_condition(machine: Machine, source: int, index: int, rng: np.random.Generator) -> Machine:
    transition = machine[source].transitions[index]
    values = _perturb_values(CONDITION_PARAMETERS[transition.condition], transition.values, rng)
    return replace_transition(machine, source, index, transition._replace(values=values))


@_create_transition_edit
def _replace_condition(machine: Machine, source: int, index: int, rng: np.random.Generator) -> Machine:
    target = machine[source].transitions[index].target
    return replace_transition(machine, source, index, sampling.sample_transition(target, rng))


@_create_transition_edit
def _replace_target(machine: Machine, source: int, index: int, rng: np.random.Generator) -> Machine:
    target = sampling.sample_target(source, len(machine), rng)
    return replace_transition(machine, source, index, machine[source].transitions[index]._replace(target=target))


@_create_transition_edit
def _delete_transition(machine: Machine, source: int, index: int, rng: np.random.Generator) -> Machine:
    return replace_transition(machine, source, index) if len(machine[source].transitions) > 1 else machine


@_create_transition_edit
def _split_transition(machine: Machine, source: int, index: int, rng: np.random.Generator) -> Machine:
    """Return `machine` with a new state between the source and the target of a transition."""
    transition = machine[source].transitions[index]
    state = sampling.sample_state(rng)._replace(transitions=(sampling.sample_transition(transition.target, rng),))
    return (*replace_transition(machine, source, index, transition._replace(target=len(machine))), state)


def _append_transition(machine: Machine, source: int, target: int, rng: np.random.Generator) -> Machine:
    """Return `machine` with a random transition from `source` to `target`. It replaces the last of a full list."""
    return replace_transition(
        machine,
        source,
        min(len(machine[source].transitions), MAX_TRANSITIONS - 1),
        sampling.sample_transition(target, rng),
    )


def _add_transition(machine: Machine, source: int, rng: np.random.Generator) -> Machine:
    if len(machine) == 1:
        return machine
    return _append_transition(machine, source, sampling.sample_target(source, len(machine), rng), rng)


def _add_state(machine: Machine, source: int, rng: np.random.Generator) -> Machine:
    """Return `machine` with a new state, which is entered from the state `source` and returns to it."""
    extended = _append_transition((*machine, sampling.sample_state(rng)), len(machine), source, rng)
    return _append_transition(extended, source, len(machine), rng)


def _delete_state(machine: Machine, source: int, rng: np.random.Generator) -> Machine:
    return _select_states(machine, [index for index in range(len(machine)) if index != source], rng) or machine


def _set_initial_state(machine: Machine, source: int, rng: np.random.Generator) -> Machine:
    return _select_states(machine, [source, *(index for index in range(len(machine)) if index != source)], rng)


_EDIT_WEIGHTS: dict[Edit, int] = {
    _perturb_condition: 6,
    _perturb_behavior: 4,
    _replace_behavior: 3,
    _replace_condition: 3,
    _replace_target: 2,
    _add_transition: 2,
    _delete_transition: 2,
    _split_transition: 2,
    _add_state: 2,
    _delete_state: 1,
    _set_initial_state: 1,
}
_EDIT_POOL = [edit for edit, weight in _EDIT_WEIGHTS.items() for _ in range(weight)]
