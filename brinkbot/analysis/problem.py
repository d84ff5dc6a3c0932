"""A task and a controller type, exposed as an objective function."""

import contextlib
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import loky
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brinkbot._cuda.device import resolve_device
from brinkbot.analysis.candidates import (
    contains_controller,
    create_batch_from_parameters,
    to_controller_batches,
    to_sequence,
)
from brinkbot.analysis.comparisons import compute_paired_differences, create_transfer_table
from brinkbot.analysis.replay import record_trajectory_table
from brinkbot.analysis.scoring import ParallelEvaluator
from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.controllers.controller import Controller
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.validation import require_integer
from brinkbot.envs.base import TaskConfig
from brinkbot.evaluation.evaluator import Evaluator, derive_evaluation_seed, encode_test_epoch_seed
from brinkbot.experiments.cell import Cell
from brinkbot.storage.columns import get_unique_name
from brinkbot.study.loader import StudySource, read_study

_MAX_SEED = 2**63 - 2**20  # An evaluation's episodes have consecutive seeds, which must stay below 2**63.


class Problem:
    """An objective function, for an external optimiser or to analyse a champion; see docs/how-to/optimiser.md.

    Args:
        settings: the settings of one cell, as a dict, a file or a built-in study's name; or a `Cell`. In a dict,
            `kind` defaults to "evolution".
        workers: the number of cores to use; by default, all available ones. It has no effect on the scores.
        device: "cuda" to `evaluate` on a GPU, with the same scores.

    Attributes:
        cell: the `Cell` that `settings` configure.

    Example:
        problem = brinkbot.Problem({"task": "inverted-pendulum", "controller": "neural-network", "hidden": 0})
        scores = problem.evaluate(np.random.default_rng(0).normal(size=(100, problem.size)), seed=0)["score"]
    """

    def __init__(self, settings: StudySource | Cell, *, workers: int | None = None, device: str = "cpu") -> None:
        self.cell = settings if isinstance(settings, Cell) else _read_single_cell(settings)
        self._worker_count = loky.cpu_count() if workers is None else _validate_integer("workers", workers, 1, 4096)
        self._evaluator = ParallelEvaluator(self.cell.components.sampler, self._worker_count, resolve_device(device))
        self._column_names = pd.Index(["score", *self.cell.components.task.measures])

    def __repr__(self) -> str:
        return f"<Problem: {self.cell.settings['task']}, {self.cell.settings['controller']}>"

    @property
    def size(self) -> int:
        """The length of a controller's parameter vector, if the controller type has one."""
        return self.cell.components.controller_factory.controller_type.size

    def controller(self, parameters: ArrayLike) -> Controller:
        """Return the controller whose parameter vector is `parameters`.

        Args:
            parameters: a sequence of `size` numbers.

        Example:
            Path("best.json").write_text(problem.controller(best).to_json())
        """
        controller_type = self.cell.components.controller_factory.controller_type
        batch = create_batch_from_parameters(controller_type, [parameters])
        return controller_type.controller_class(controller_type, select_rows(batch.arrays, 0))

    def evaluate(self, candidates: ArrayLike | Iterable[Controller] | Controller, seed: int = 0) -> pd.DataFrame:
        """Evaluate `candidates` independently on `seed`. Return a row per candidate, with its `score` and measures.

        Args:
            candidates: rows of `size` parameters, such as an array or a DataFrame, or controllers of any types. In an
                arena every robot runs a copy, and the score is the mean over the robots.
            seed: the evaluation's seed. `exam_seed` returns the seeds that a study uses.

        Example:
            table = problem.evaluate([results.controller(0), results.controller(1)], seed=0)
        """
        seeds = [self._validate_seed(seed)]
        results = self._evaluator.evaluate_batches(to_controller_batches(self.cell, candidates), seeds)
        return pd.DataFrame(results[:, 0], columns=self._column_names)

    def list_episodes(self, seed: int = 0) -> pd.DataFrame:
        """Return a row per episode of the evaluation with `seed`: the episode's `seed`, and each randomized setting.

        Args:
            seed: the evaluation's seed, as for `evaluate`.

        Example:
            problem.list_episodes(problem.exam_seed("generation", 5))
        """
        sampler = self.cell.components.sampler
        episodes = sampler.draw_episodes(self._validate_seed(seed))
        return pd.DataFrame({"seed": item.seed} | sampler.conditions.get_labels(item.condition) for item in episodes)

    def exam_seed(self, purpose: str, index: int, *, replicate: int = 0, candidate: int = 0) -> int:
        """Return the seed with which `evaluate` and `replay` reproduce the study's evaluation `index` for `purpose`.

        Raise `InputError` if no such seed exists. For "fresh" in adaptation in an arena, the seed can exceed 64 bits.

        Args:
            purpose: "generation" in evolution, "epoch" in adaptation outside an arena, or "fresh" for testing.
            index: the index of the generation, epoch or test evaluation, from 0.
            replicate: the replicate's index.
            candidate: a candidate's index in its generation. It matters where the method splits a generation into
                groups with different seeds, as the genetic method does with fewer `trials` than the task's default.

        Example:
            problem.evaluate(candidates, problem.exam_seed("generation", 5, replicate=2))
        """
        cell = self.cell
        valid_purposes = (cell.experiment.step_name, "fresh")
        if purpose not in valid_purposes:
            raise InputError(
                f"purpose = {purpose!r}: not known for kind = {cell.settings['kind']!r}; "
                f"{format_suggestion(purpose, valid_purposes)}"
            )
        replicate_seed = cell.seed(_validate_integer("replicate", replicate))
        index = _validate_integer("index", index)
        if purpose == "fresh":
            return cell.evaluation_mode.derive_test_seed(replicate_seed, index)
        if cell.evaluation_mode.is_joint:
            raise InputError(
                "purpose = 'epoch': in an arena, an epoch starts from the previous epoch's final poses, so no seed "
                "reproduces it; expected 'fresh'"
            )
        step = index + 1 if purpose == "epoch" else index
        if not cell.components.has_same_task(step, cell.length):
            raise InputError(
                f"index = {index}: the cell's changes give {purpose} {step} other task settings than {purpose} "
                f"{cell.length}, whose settings the problem has"
            )
        seed = derive_evaluation_seed(replicate_seed, purpose, index)
        return seed if purpose == "epoch" else seed + self._compute_group_offset(index, candidate)

    def fresh(self, champions: ArrayLike | Iterable[Controller] | Controller, *, replicate: int = 0) -> pd.DataFrame:
        """Return the mean results of `champions` on the test seeds of `replicate`, which reproduces `fresh_score`.

        Args:
            champions: candidates as for `evaluate`. In adaptation in an arena, give one per robot: they run together.
            replicate: the index of the replicate whose test seeds to use.

        Example:
            brinkbot.Problem(results.cell(0)).fresh([results.controller(0)], replicate=0)
        """
        batches = to_controller_batches(self.cell, champions)
        seeds = self._get_test_seeds(replicate, None)
        mode = self.cell.evaluation_mode
        if not mode.is_joint:
            tables = list(self._evaluator.evaluate_batches(batches, seeds).swapaxes(0, 1))
        else:
            swarm, seed = _validate_swarm(batches, self.cell.components.task), self.cell.seed(replicate)
            with contextlib.closing(self.cell.components.task.create_runtime()) as runtime:
                tables = [mode.evaluate_test(Evaluator(runtime), swarm, seed, index)[0] for index in range(len(seeds))]
        return pd.DataFrame(functools.reduce(np.add, tables) / len(tables), columns=self._column_names)

    def replay(
        self,
        controller: ArrayLike | Iterable[Controller] | Controller,
        seed: int = 0,
        *,
        hidden_states: bool = True,
        objects: bool = False,
    ) -> pd.DataFrame:
        """Return the trajectory of `controller` on `seed`, with a row for each step of each robot or episode.

        The columns are `step`, `robot` or `trial`, the pose or the task's state, the inputs, the outputs computed from
        them, the resulting `reward`, and the controller's hidden states after the step.
        With `episodes` or `randomize`, `episode` is a row index of `list_episodes`.

        Args:
            controller: a controller or a row of parameters. In an arena it may be a list with a controller per robot.
            seed: the evaluation's seed, as for `evaluate`.
            hidden_states: whether to include a column for each hidden node, Boolean node or element of `memory`.
            objects: whether to return the arena's objects instead, with a row for each `step` and `object`.

        Example:
            problem.replay(champion, seed=0).query("robot == 0").plot("x", "y")
        """
        seed = self._validate_seed(seed)
        values = to_sequence(controller)
        batches = to_controller_batches(self.cell, values if contains_controller(values) else [values])
        sampler, tables = self.cell.components.sampler, []
        for index, episode in enumerate(sampler.draw_episodes(seed)):
            task = sampler.create_task(episode.condition)
            controllers = batches[0] if sum(map(len, batches)) == 1 else _validate_swarm(batches, task)
            table = record_trajectory_table(
                task, controllers, episode.seed, hidden_states=hidden_states, objects=objects
            )
            tables.append(table)
            if not sampler.is_single_episode:
                table.insert(0, get_unique_name("episode", "_index", table.columns), index)
        return pd.concat(tables, ignore_index=True)

    def knock_outs(
        self, controller: ArrayLike | Controller, *, exams: int | None = None, replicate: int = 0
    ) -> pd.DataFrame:
        """Return the test scores of `controller`: intact, then with each sensor, node or gate ablated, by loss.

        The columns are the `piece`, its `name`, the `score`, its `change`, and the standard `error` of the change.
        `report.knock_out_figure` plots the table.

        Args:
            controller: a controller or a row of parameters. In an arena every robot runs a copy.
            exams: the number of test evaluations; by default, as many as the study's `fresh_score` averages.
            replicate: the index of the replicate whose test seeds to use.

        Example:
            problem.knock_outs(champion).head(10)
        """
        intact = self._to_controller(controller)
        pieces, names, variants = zip(("nothing", "", intact), *intact.knock_outs(), strict=True)
        batches = to_controller_batches(self.cell, variants)
        scores = self._evaluator.evaluate_batches(batches, self._get_test_seeds(replicate, exams))[..., 0]
        table = pd.DataFrame({"piece": pieces, "name": names} | compute_paired_differences(scores))
        return pd.concat([table[:1], table[1:].sort_values("change", kind="stable")], ignore_index=True)

    def transfer(
        self,
        controller: ArrayLike | Controller,
        conditions: Iterable[Mapping[str, Any]] | None = None,
        *,
        exams: int | None = None,
        replicate: int = 0,
    ) -> pd.DataFrame:
        """Return the test score of `controller` under the problem's task settings, then under each of `conditions`.

        The columns are the `condition`, the `score`, its `change`, and the standard `error` of the change.

        Args:
            controller: a controller or a row of parameters. In an arena every robot runs a copy.
            conditions: a dict of changed task settings for each row. For foot-bots the defaults are more noise, other
                swarm sizes and the other physics; a default that is unavailable has no score, and a `note` says why.
                A randomized setting that a dict doesn't set stays randomized.
            exams: the number of test evaluations; by default, as many as the study's `fresh_score` averages.
            replicate: the index of the replicate whose test seeds to use.

        Example:
            problem.transfer(champion, [{"robots": 30}, {"arena": "barriers", "wheel_noise": 0.1}])
        """
        seeds = self._get_test_seeds(replicate, exams)
        return create_transfer_table(self.cell, self._to_controller(controller), conditions, seeds, self._worker_count)

    def _validate_seed(self, seed: int) -> int:
        is_joint = self.cell.evaluation_mode.is_joint
        is_test_epoch = is_joint and isinstance(seed, int) and seed >= encode_test_epoch_seed(0, 0)
        return seed if is_test_epoch else _validate_integer("seed", seed, 0, _MAX_SEED)

    def _compute_group_offset(self, generation: int, candidate: int) -> int:
        """Return the offset from the seed of `generation` to that of the group which contains `candidate`."""
        method, runtime = self.cell.components.method, self._evaluator.runtime
        group_count = method.count_seed_groups(runtime)
        if group_count == 1:
            return 0
        candidate_count = method.count_evaluations(generation + 1) - method.count_evaluations(generation)
        group_size = -(-candidate_count // group_count)  # Ceiling division
        return _validate_integer("candidate", candidate, 0, candidate_count - 1) // group_size * runtime.trials

    def _to_controller(self, candidate: Any) -> Controller:
        return candidate if isinstance(candidate, Controller) else self.controller(candidate)

    def _get_test_seeds(self, replicate: int, count: int | None) -> list[int]:
        """Return the first `count` test seeds of `replicate`, or as many as the study uses if `count` is None."""
        if count is None:
            settings = self.cell.settings
            count = settings.get("fresh_epochs") or settings.get("fresh_exams") or self._evaluator.runtime.fresh_exams
        else:
            count = _validate_integer("exams", count, 1, 10_000)
        return [self.exam_seed("fresh", index, replicate=replicate) for index in range(count)]


def _validate_swarm(batches: list[Controllers], task: TaskConfig) -> Controllers:
    """Return the single batch in `batches`. Raise `InputError` unless it has one controller per robot of `task`."""
    if not task.in_arena:
        raise InputError(f"task = {task.name!r}: has no arena for several controllers to share; expected one")
    if len(batches) > 1 or len(batches[0]) != task.episode_count:
        raise InputError(
            f"got {sum(map(len, batches))} controller(s), expected one for each of the {task.episode_count} robots, "
            "all of one type with the same settings"
        )
    return batches[0]


def _read_single_cell(source: StudySource) -> Cell:
    """Return the cell of the study `source`. Raise `InputError` if the study has several cells."""
    if not isinstance(source, str | Path | Mapping):
        raise InputError(f"settings = {source!r:.60}: should be a dict, a study's file or name, or a Cell")
    study = read_study({"kind": "evolution", **source} if isinstance(source, Mapping) else source)
    if len(study.cells) > 1:
        axes = [name for name, value in study.settings.items() if isinstance(value, list)]
        raise InputError(
            f"settings: has {len(study.cells):,} cells, expected one; give one value for {', '.join(axes)}, "
            "or one of a study's `cells`"
        )
    return study.cells[0]


def _validate_integer(name: str, value: object, minimum: int = 0, maximum: int = 10**9) -> int:
    """Return `value` as an int. Raise `InputError` for the parameter `name` if outside [`minimum`, `maximum`]."""
    validate: Any = require_integer(minimum, maximum).func
    try:
        return int(validate(value))
    except ValueError as error:
        raise InputError(f"{name} = {value!r}: {error}") from None
