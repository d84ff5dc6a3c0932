"""The inputs that a machine reads, its ablations and its diagram."""

from collections.abc import Iterator

from brinkbot.controllers.diagram import ControllerGraph
from brinkbot.controllers.state_machine import policy
from brinkbot.controllers.state_machine.encoding import get_gains
from brinkbot.controllers.state_machine.machine import (
    Behavior,
    Condition,
    Machine,
    State,
    Transition,
    find_reachable_states,
    replace_item,
    replace_transition,
)


def list_used_inputs(machine: Machine) -> list[int]:
    """Return the sorted indices of the inputs that the reachable states of `machine` and their transitions read."""
    channels: set[int] = set()
    for state in (machine[index] for index in find_reachable_states(machine)):
        channels.update(_list_behavior_inputs(state), *map(_list_condition_inputs, state.transitions))
    return sorted(channels)


def generate_ablations(machine: Machine) -> Iterator[tuple[str, str, Machine]]:
    """Yield copies of `machine` in which one reachable state stops the robot, or one transition never fires."""
    for source in find_reachable_states(machine):
        state = machine[source]
        if state.behavior != Behavior.STOP:
            stopped = state._replace(behavior=Behavior.STOP, values=())
            yield "state", f"{source}: {state.name}", replace_item(machine, source, stopped)
        for index, transition in enumerate(state.transitions):
            if transition.can_fire:
                disabled = Transition(transition.target, Condition.FIXED, (0,))
                name = f"{source}x{index}: {transition.name}"
                yield "transition", name, replace_transition(machine, source, index, disabled)


def create_diagram(machine: Machine) -> ControllerGraph:
    """Return the graph of `machine`, with a node for each reachable state and a gate for each of its transitions."""
    reachable = find_reachable_states(machine)
    first_state_vertex = policy.CHANNELS.inputs + policy.CHANNELS.outputs
    vertices = {source: vertex for vertex, source in enumerate(reachable, first_state_vertex)}
    gates: list[str] = []
    arcs = []
    for source, vertex in vertices.items():
        arcs += [(channel, vertex) for channel in _list_behavior_inputs(machine[source])]
        arcs += [(vertex, output) for output in range(policy.CHANNELS.inputs, first_state_vertex)]
        for transition in machine[source].transitions:
            if transition.can_fire:
                gate_vertex = first_state_vertex + len(vertices) + len(gates)
                gates.append(f"{source}→{transition.target} {transition.name}")
                arcs += [(channel, gate_vertex) for channel in _list_condition_inputs(transition)]
                arcs += [(vertex, gate_vertex), (gate_vertex, vertices[transition.target])]
    nodes = {f"{source}: {machine[source].name}": source for source in reachable}
    return ControllerGraph("State machine: the active state is filled", nodes, gates, [(*arc, 0) for arc in arcs])


def _list_behavior_inputs(state: State) -> list[int]:
    _, light_gain, neighbor_gain, speed = get_gains(state)
    factors = {policy.PROXIMITY: speed, policy.LIGHT: light_gain, policy.NEIGHBORS: neighbor_gain}
    return [offset + index for offset in factors if factors[offset] for index in range(policy.VECTOR_INPUT_COUNT)]


def _list_condition_inputs(transition: Transition) -> list[int]:
    if transition.condition == Condition.FIXED or not transition.can_fire:
        return []
    return [policy.FLOOR if transition.condition < policy.FLOOR_COLOR_COUNT else policy.DENSITY]
