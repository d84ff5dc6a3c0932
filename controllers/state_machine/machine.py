"""The definition of a machine: immutable states and transitions, and the ranges of their parameters."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

MAX_STATES = 4
MAX_TRANSITIONS = 4  # Per state


class Behavior(IntEnum):
    """What a robot does in a state. The values are AutoMoDe's identifiers."""

    EXPLORATION = 0
    STOP = 1
    PHOTOTAXIS = 2
    ANTI_PHOTOTAXIS = 3
    ATTRACTION = 4
    REPULSION = 5


class Condition(IntEnum):
    """What the firing probability of a transition depends on. The values are AutoMoDe's identifiers."""

    BLACK_FLOOR = 0
    GREY_FLOOR = 1
    WHITE_FLOOR = 2
    NEIGHBOR_COUNT = 3
    INVERTED_COUNT = 4
    FIXED = 5


class Parameter(NamedTuple):
    """A parameter's name in AutoMoDe's flags, its range, and the number of decimals that the search uses."""

    name: str
    low: int
    high: int
    decimals: int
    is_integer: bool = False


_PROBABILITY = (Parameter("p", 0, 1, 2),)
_LOGISTIC = Parameter("p", 1, 10, 0, is_integer=True), Parameter("w", 0, 20, 2)
# AutoMoDe accepts real values of `att` and `rep`, but truncates them.
BEHAVIOR_PARAMETERS: dict[Behavior, tuple[Parameter, ...]] = dict.fromkeys(Behavior, ()) | {
    Behavior.EXPLORATION: (Parameter("rwm", 1, 100, 0, is_integer=True),),
    Behavior.ATTRACTION: (Parameter("att", 1, 5, 0),),
    Behavior.REPULSION: (Parameter("rep", 1, 5, 0),),
}
CONDITION_PARAMETERS: dict[Condition, tuple[Parameter, ...]] = dict.fromkeys(Condition, _PROBABILITY) | {
    Condition.NEIGHBOR_COUNT: _LOGISTIC,
    Condition.INVERTED_COUNT: _LOGISTIC,
}


class Transition(NamedTuple):
    """A transition to the state at index `target`, which differs from its source."""

    target: int
    condition: Condition
    values: tuple[float, ...]  # Of `CONDITION_PARAMETERS[condition]`

    @property
    def can_fire(self) -> bool:
        return self.values[0] > 0

    @property
    def name(self) -> str:
        return self.condition.name.lower().replace("_", " ")

    def format_parameters(self) -> str:
        return _format_parameters(CONDITION_PARAMETERS[self.condition], self.values)


class State(NamedTuple):
    """A state. It has 1 to `MAX_TRANSITIONS` transitions, or none if it is the machine's only state."""

    behavior: Behavior
    values: tuple[float, ...]  # Of `BEHAVIOR_PARAMETERS[behavior]`
    transitions: tuple[Transition, ...] = ()

    @property
    def name(self) -> str:
        return self.behavior.name.lower().replace("_", "-")

    def format_parameters(self) -> str:
        return _format_parameters(BEHAVIOR_PARAMETERS[self.behavior], self.values)


Machine = tuple[State, ...]  # The first is the initial state.


def find_reachable_states(machine: Machine) -> list[int]:
    """Return the sorted indices of the states that `machine` can enter with nonzero probability."""
    reachable = [0]
    for index in reachable:
        for transition in machine[index].transitions:
            if transition.can_fire and transition.target not in reachable:
                reachable.append(transition.target)
    return sorted(reachable)


def replace_item[Item](items: tuple[Item, ...], index: int, *replacements: Item) -> tuple[Item, ...]:
    """Return `items` with any number of `replacements` instead of the item at `index`."""
    return (*items[:index], *replacements, *items[index + 1 :])


def replace_transition(machine: Machine, source: int, index: int, *replacements: Transition) -> Machine:
    """Return `machine` with `replacements` instead of transition `index` of state `source`."""
    transitions = replace_item(machine[source].transitions, index, *replacements)
    return replace_item(machine, source, machine[source]._replace(transitions=transitions))


def format_value(value: float) -> str:
    """Return the shortest decimal without an exponent that parses to `value`."""
    return np.format_float_positional(float(value), trim="-")


def _format_parameters(parameters: tuple[Parameter, ...], values: tuple[float, ...]) -> str:
    pairs = zip(parameters, values, strict=True)
    return ", ".join(f"{parameter.name} = {format_value(value)}" for parameter, value in pairs)
