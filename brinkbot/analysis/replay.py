"""The trajectory of an evaluation, as a DataFrame."""

import numpy as np
import pandas as pd

from brinkbot.controllers.batch import BatchedPolicy, Controllers, select_rows
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.state_recorder import Arrays, StateRecorder
from brinkbot.evaluation.evaluator import Evaluator
from brinkbot.recording.episodes import record_episode
from brinkbot.recording.objects import record_object_table

_HIDDEN_KEY = "hidden nodes"  # Among the recorded states, whose other keys are identifiers


def record_trajectory_table(
    task: TaskConfig, controllers: Controllers, seed: int, *, hidden_states: bool = True, objects: bool = False
) -> pd.DataFrame:
    """Evaluate `controllers` on `task` with `seed`, as a swarm if there are several. Return a row per episode step.

    With `hidden_states`, the last columns are the values of the controllers' hidden nodes after the step. With
    `objects`, the rows are instead those of the arena's objects.
    """
    hidden_nodes: dict[str, int] = {}
    if hidden_states:
        controller_type, hidden_nodes = controllers.kind.prepare_state_recording(select_rows(controllers.arrays, 0))
        controllers = Controllers(controller_type, controllers.arrays)
    node_indices = np.array(list(hidden_nodes.values()), np.int64)

    def evaluate_controllers(evaluator: Evaluator) -> np.ndarray:
        if len(controllers) == 1:
            return evaluator.evaluate_population(controllers, seed)
        episodes, controller_seed = evaluator.create_episodes(seed)
        return evaluator.evaluate_swarm(controllers, episodes, [controller_seed])

    if objects:
        return record_object_table(task, evaluate_controllers)

    def capture_state(recorder: StateRecorder, policy: BatchedPolicy) -> Arrays:
        if not hidden_nodes:
            return recorder.get_state_columns()
        node_values = controllers.kind.get_node_values(policy, np.tile(node_indices, (recorder.trials, 1)))
        is_binary = node_values.dtype.kind != "f"
        return recorder.get_state_columns() | {_HIDDEN_KEY: node_values.astype(np.int8) if is_binary else node_values}

    episode = record_episode(task, evaluate_controllers, capture_state)
    steps, episode_indices = active = np.nonzero(episode.active)
    input_names, output_names = task.channels.names
    key_columns = {"step": steps, task.episode_name: episode_indices}
    reward_column = {"reward": episode.scores[steps + 1, episode_indices] - episode.scores[active]}
    # If names collide, the earlier group keeps its name.
    groups = {
        "input": dict(zip(input_names, episode.inputs[active].T, strict=True)),
        "output": dict(zip(output_names, episode.outputs[active].T, strict=True)),
        "state": {name: values[active] for name, values in episode.states.items() if name != _HIDDEN_KEY},
    }
    used_names = {*key_columns, *reward_column}
    for prefix, columns in groups.items():
        groups[prefix] = {_reserve_unique_name(name, prefix, used_names): values for name, values in columns.items()}
    table = pd.DataFrame(key_columns | groups["state"] | groups["input"] | groups["output"] | reward_column)
    if not hidden_nodes:
        return table
    hidden_names = [_reserve_unique_name(name, "hidden", used_names) for name in hidden_nodes]
    return table.join(pd.DataFrame(episode.states[_HIDDEN_KEY][steps + 1, episode_indices], columns=hidden_names))


def _reserve_unique_name(name: str, prefix: str, used_names: set[str]) -> str:
    """Prepend `prefix` to `name` until the result isn't in `used_names`. Add the result to the set and return it."""
    while name in used_names:
        name = f"{prefix}_{name}"
    used_names.add(name)
    return name
