"""Step sequences for the viewer: a stored cell's champions, or a cell's live adaptation."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import brinkbot
from brinkbot.experiments.adaptation import compute_running_max_scores
from brinkbot.experiments.cell import format_labels
from brinkbot.storage.labels import filter_cells
from brinkbot.study.loader import warn_about_ignored_settings

StepIterator = Iterator[tuple[Any, str]]  # Yields the env and a caption after each step, indefinitely


class CellPlayback(NamedTuple):
    """A cell's labels, and a function that starts its simulation."""

    labels: dict[str, Any]
    iter_steps: Callable[[], StepIterator]

    @property
    def title(self) -> str:
        return format_labels(self.labels)


def find_playbacks(
    source: str,
    filters: Mapping[str, Any],
    overrides: Mapping[str, Any],
    trust: bool = False,
    length: int | None = None,
) -> list[CellPlayback]:
    """Return a playback for each cell of the results directory or study `source` whose labels match `filters`.

    `overrides` replaces settings. `trust` and `length` apply to loading a results directory.
    """
    if Path(source).is_dir():
        results = brinkbot.load(source, length=length)
        playbacks = [
            CellPlayback(labels, functools.partial(_iter_champion_steps, results, champion_indices, overrides, trust))
            for labels, champion_indices in _rank_champions(results)
        ]
    else:
        cells = brinkbot.read_study(source, overrides).cells
        playbacks = [CellPlayback(cell.labels, functools.partial(_iter_adaptation_steps, cell)) for cell in cells]
    if not playbacks:
        raise brinkbot.InputError(f"{source} contains no finished replicate yet")
    axes = dict.fromkeys(axis for playback in playbacks for axis in playback.labels)
    return filter_cells(playbacks, lambda playback: playback.labels, filters, axes, "--cell")


def _rank_champions(results: brinkbot.Results) -> Iterator[tuple[dict[str, Any], list[int]]]:
    """Yield each cell's labels and its champion indices by descending test score, in the order of the ranked table."""
    champions = results.champions.sort_values("fresh_score", ascending=False)
    cell_tables = [rows for _, rows in champions.groupby(results.axes, observed=True, dropna=False)]
    tasks = list(results.summary["task"].unique())
    cell_tables.sort(key=lambda rows: (tasks.index(rows["task"].iloc[0]), -rows[results.leading].mean()))
    for rows in cell_tables:
        yield results.get_stored_cell(rows.index[0]).labels, list(rows.index)


def _iter_champion_steps(
    results: brinkbot.Results, champion_indices: list[int], overrides: Mapping[str, Any], trust: bool
) -> StepIterator:
    """Run the champions at `champion_indices` in `results`: one per robot after adaptation, otherwise the first."""
    cell = results.cell(champion_indices[0], trust=trust)
    if not cell.components.task.in_arena:
        if overrides and not cell.components.task.parameters:
            raise brinkbot.InputError(f"--set: {cell.settings['task']} has no settings to change")
        episodic_env = cell.make_env(**{**overrides, "render_mode": "rgb_array"})
        yield from _iter_episodic_steps(episodic_env, results.controller(champion_indices[0], trust=trust))
        return
    env: Any = cell.make_env(**overrides)
    settings = env.world.settings
    inactive_settings = settings.get_setting_names() - settings.get_settings().keys()
    warn_about_ignored_settings([name for name in overrides if name in inactive_settings], [])
    robot_count = len(env.possible_agents)
    champion_count = cell.evaluation_mode.count_concurrent_controllers(robot_count)
    champions = [results.controller(index, trust=trust) for index in champion_indices[:champion_count]]
    for epoch in itertools.count():
        controllers = [copy.deepcopy(champions[robot_index % len(champions)]) for robot_index in range(robot_count)]
        for robot_index, controller in enumerate(controllers):
            controller.reset(epoch * robot_count + robot_index)
        observations, _ = env.reset(seed=epoch)
        for step_count, _ in run_epoch(env, controllers, observations):
            yield env, f"champions, step {step_count}"


def _iter_episodic_steps(env: Any, controller: Any) -> StepIterator:
    """Run `controller` in successive episodes of the Gymnasium `env`."""
    for episode in itertools.count():
        observation, _ = env.reset(seed=episode)
        controller.reset(episode)
        done = False
        while not done:
            observation, _, terminated, truncated, _ = env.step(controller.act(observation))
            done = terminated or truncated
            yield env, f"champion, episode {episode + 1}"


def _iter_adaptation_steps(cell: brinkbot.Cell) -> StepIterator:
    """Run the first replicate of `cell`. Boolean networks without random flips reproduce the study exactly."""
    if not cell.evaluation_mode.is_joint:
        raise brinkbot.InputError(
            f"kind = {cell.settings['kind']!r}, task = {cell.settings['task']!r}: only adaptation in a foot-bot task "
            "can be watched live; run the study and watch its results directory"
        )
    env: Any = cell.make_env()
    controllers, adapters = zip(*cell.learners(0), strict=True)
    observations, _ = env.reset(seed=cell.seed(0))
    for epoch in itertools.count(1):
        score_text = ""
        if epoch > 1:
            best_scores = np.array([[adapter.best_score] for adapter in adapters])
            score_text = (
                f", mean best score {compute_running_max_scores(best_scores, cell.components.least_score).mean():.1f}"
            )
        for step_count, infos in run_epoch(env, controllers, observations):  # noqa: B007
            yield env, f"epoch {epoch}, step {step_count}{score_text}"
        for adapter, info in zip(adapters, infos.values(), strict=True):
            adapter.adapt(info["score"])
        observations, _ = env.reset(options={"keep_poses": True})


def run_epoch(env: Any, controllers: Any, observations: dict[str, Any]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Run `env` from `observations`, with one of `controllers` per agent. Yield each step's count and infos."""
    step_count = 0
    while env.agents:
        actions = {
            agent: controller.act(observations[agent])
            for agent, controller in zip(env.agents, controllers, strict=True)
        }
        observations, _, _, _, infos = env.step(actions)
        step_count += 1
        yield step_count, infos
