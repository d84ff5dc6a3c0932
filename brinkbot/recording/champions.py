"""Recording of a replicate's champions in their first test evaluation, with all the data that a report shows.

Series are [frame, robot]. Outside an arena there is one robot, whose trials are concatenated. The series "nodes" has
only the robots that "selection" lists as "node_robots". "selection" also gives the "champion" that a report shows, as
an index within the replicate, and the "robot" that runs the champion.
"""

import contextlib
from collections.abc import Sequence
from typing import cast

import numpy as np

from brinkbot.controllers.batch import BatchedPolicy, Controllers, stack_rows
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.registry import parse_controller
from brinkbot.envs.state_recorder import Arrays, StateRecorder, TimeSeries
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.evaluation.evaluator import Evaluator
from brinkbot.experiments.cell import Cell
from brinkbot.recording.episodes import record_episode
from brinkbot.recording.packing import pack_recording
from brinkbot.recording.selection import select_champion

# Columns of a result file. At most one of the two is non-null, in the first row of replicate 0.
RECORDING_COLUMN = "recording.packed"
FAILURE_COLUMN = "recording.failure"  # The error message if recording failed

_MIN_CELL_WORK = 60_000_000  # In planar robot-steps: a hundred times the cost of a recording
_MAX_ARENA_STEPS = 1000
_MAX_EPISODIC_STEPS = 400
_MAX_ROBOT_STEPS = 100_000
_MAX_OBJECT_STEPS = 500_000
_MAX_NODE_ROBOTS = 20  # The maximum number of robots whose hidden nodes are recorded


def should_record_replicate(cell: Cell, replicate: int) -> bool:
    """Return whether to record `replicate` during the run. A small `cell` without user code is recorded on demand."""
    return replicate == 0 and (bool(cell.sources.plugins) or cell.estimated_cost * cell.replicates >= _MIN_CELL_WORK)


def record_champions(cell: Cell, replicate: int, texts: Sequence[str], test_scores: Sequence[float]) -> bytes:
    """Return a packed recording of `replicate` of `cell`, from its champions' JSON `texts` and `test_scores`."""
    with contextlib.closing(cell.components.task.create_runtime()) as runtime:
        trial_count, step_count = runtime.trials, runtime.steps

    def load_controller(index: int) -> Controller:
        """Parse champion `index` again for each use, since probing changes a controller's state."""
        return parse_controller(texts[index], "a champion", cell.sources)

    champion = select_champion(test_scores, load_controller)
    is_shared = cell.evaluation_mode.count_concurrent_controllers(len(texts)) == 1
    controller_arrays = [load_controller(index).arrays for index in ([champion] if is_shared else range(len(texts)))]
    champions = Controllers(cell.components.controller_factory.controller_type, stack_rows(controller_arrays))
    if cell.components.task.in_arena:
        object_count = cast(SwarmConfig, cell.components.task).arena.object_count
        max_steps = min(_MAX_ARENA_STEPS, _MAX_ROBOT_STEPS // trial_count, _MAX_OBJECT_STEPS // max(object_count, 1))
        max_trials = trial_count
        resolution = 0.01
        create_frames = _create_arena_frames
    else:
        max_steps = _MAX_EPISODIC_STEPS
        max_trials = max(3, _MAX_EPISODIC_STEPS // step_count)
        resolution = 0.001
        create_frames = _create_sequential_frames
    diagram_robots = [0] if is_shared else _select_robots_for_node_recording(champion, test_scores)
    diagrams = {robot: champions.kind.create_diagram(controller_arrays[robot]) for robot in diagram_robots}
    node_indices = np.zeros(
        (len(controller_arrays), max(len(diagram.nodes) for diagram in diagrams.values())), np.int64
    )
    for robot, diagram in diagrams.items():
        node_indices[robot, : len(diagram.nodes)] = list(diagram.nodes.values())

    def evaluate_champions(evaluator: Evaluator) -> None:
        cell.evaluation_mode.evaluate_test(evaluator, champions, cell.seed(replicate), 0)

    def capture_state(recorder: StateRecorder, policy: BatchedPolicy) -> Arrays:
        row_count = min(recorder.trials, max_trials)
        activations = champions.kind.get_node_values(
            policy, np.resize(node_indices, (row_count, node_indices.shape[1]))
        )
        return recorder.capture_state() | {"nodes": activations}

    episode = record_episode(
        cell.components.task, evaluate_champions, capture_state, max_trials=max_trials, max_steps=max_steps
    )
    arrays = {"inputs": episode.inputs, "outputs": episode.outputs, "scores": episode.scores, "going": episode.active}
    arrays |= episode.states
    arrays["nodes"] = np.roll(arrays["nodes"], -1, axis=0)  # The values after each step, like the outputs
    frames, steps, trials = create_frames(arrays, episode.active)
    episode_scores = frames["scores"][-1]
    robot = int(episode_scores.argmax()) if is_shared else champion
    node_robots = _select_robots_for_node_recording(robot, episode_scores.tolist()) if is_shared else diagram_robots
    frames["nodes"] = frames["nodes"][:, node_robots]
    scene_metadata, series = episode.state_recorder.create_playback_data(frames)
    input_names, output_names = cell.components.task.channels.names
    series |= {name: TimeSeries(frames[name], resolution) for name in ("inputs", "outputs", "nodes")}
    series |= {
        "scores": TimeSeries(frames["scores"], 10 * resolution, smooth=True),
        "going": TimeSeries(frames["going"]),
        "step": TimeSeries(steps, smooth=True),
        "trial": TimeSeries(trials, smooth=True),
    }
    names = {"input_names": input_names, "output_names": output_names}
    metadata = {
        "replicate": replicate,
        "shared": is_shared,
        "selection": {"champion": champion, "robot": robot, "node_robots": node_robots},
        "diagrams": [diagram._asdict() | {"nodes": list(diagram.nodes)} for diagram in diagrams.values()],
    }
    return pack_recording(scene_metadata | names | metadata, series)


def _select_robots_for_node_recording(shown_robot: int, scores: Sequence[float]) -> list[int]:
    """Return the sorted indices of `shown_robot` and the robots with the highest `scores`, up to `_MAX_NODE_ROBOTS`."""
    ranking = sorted(range(len(scores)), key=lambda robot: (robot != shown_robot, -scores[robot]))
    return sorted(ranking[:_MAX_NODE_ROBOTS])


def _create_arena_frames(arrays: Arrays, active: np.ndarray) -> tuple[Arrays, np.ndarray, np.ndarray]:
    """Return `arrays` unchanged, and the step and trial of each frame, given the mask `active` [frame, robot]."""
    return arrays, np.arange(len(active)), np.zeros(len(active), np.int64)


def _create_sequential_frames(arrays: Arrays, active: np.ndarray) -> tuple[Arrays, np.ndarray, np.ndarray]:
    """Concatenate each trial's `active` and terminal frames in `arrays`. Also return their step and trial indices."""
    trials, steps = np.argwhere(np.vstack([active[:1], active[:-1]]).T)[: _MAX_EPISODIC_STEPS + 1].T
    return {name: values[steps, trials][:, None] for name, values in arrays.items()}, steps, trials
