"""Evaluation over several episodes, each under the condition that an `EpisodeSampler` draws."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from brinkbot.controllers.batch import Controllers
from brinkbot.envs.base import TaskRuntime
from brinkbot.envs.conditions import MAX_ENUMERATED_CONDITIONS, Condition
from brinkbot.envs.episode_sampler import AGGREGATES, EpisodeSampler
from brinkbot.evaluation.evaluator import Evaluator


class MultiEpisodeEvaluator(Evaluator):
    """An `Evaluator` of the episodes of `runtime.sampler`. Each condition runs on an instance of `evaluator_class`.

    The score is the aggregate of the episodes' scores, and the measures are their means. The cases are the episodes'
    scores or, if there is one episode, the scores of its first `min_trial_count` robots or trials.
    """

    def __init__(
        self,
        evaluator_class: Callable[..., Evaluator],
        runtime: TaskRuntime,
        trait_names: tuple[str, ...] = (),
        *,
        include_cases: bool = False,
    ) -> None:
        super().__init__(runtime, trait_names)
        assert runtime.sampler
        self.sampler: EpisodeSampler = (sampler := runtime.sampler)
        episode_count = sampler.config.episodes
        has_trial_cases = include_cases and episode_count == 1
        if include_cases:
            self.column_count += sampler.min_trial_count if has_trial_cases else episode_count

        # A generation is evaluated in chunks, so the cache holds at least the conditions of one evaluation.
        @functools.lru_cache(MAX_ENUMERATED_CONDITIONS + episode_count)
        def get_condition_evaluator(condition: Condition) -> Evaluator:
            condition_runtime = sampler.create_task(condition).create_runtime()
            return evaluator_class(condition_runtime, trait_names, include_cases=has_trial_cases)

        self._get_condition_evaluator = get_condition_evaluator

    def evaluate_population(self, controllers: Controllers, seed: int, indices: range | None = None) -> np.ndarray:
        tables = self._run_sampled_episodes(
            seed, lambda evaluator, seeds: evaluator.evaluate_on_seeds(controllers, seeds, indices)
        )
        scores, measure_columns = tables[..., 0], slice(1, 1 + len(self.runtime.measures))
        table = tables[:, 0].copy()  # The traits are equal in all episodes.
        table[:, 0] = self.sampler.aggregate_scores(scores)
        table[:, measure_columns] = AGGREGATES["mean"](tables[..., measure_columns])
        return np.hstack([table, scores])[:, : self.column_count]

    def evaluate_in_groups(
        self, controllers: Controllers, seed: int, indices: range, group_size: int, index_offset: int
    ) -> np.ndarray:
        tables = []
        for group, members in itertools.groupby(indices, lambda index: (index_offset + index) // group_size):
            group_indices = list(members)
            chunk = range(group_indices[0], group_indices[-1] + 1)
            tables.append(self.evaluate_population(controllers, seed + group * self.runtime.trials, chunk))
        return np.concatenate(tables)

    def evaluate_scripted_policies(self, constant_actions: np.ndarray, seed: int, first_policy: int) -> np.ndarray:
        def evaluate_policies(evaluator: Evaluator, seeds: list[int]) -> np.ndarray:
            scores = [evaluator.evaluate_scripted_policies(constant_actions, seed, first_policy) for seed in seeds]
            return np.stack(scores, axis=1)

        return self.sampler.aggregate_scores(self._run_sampled_episodes(seed, evaluate_policies))

    def evaluate_test_conditions(self, controllers: Controllers, seed: int) -> np.ndarray:
        """Return the scores [controller, condition] of one episode with `seed` under each test condition."""
        scores = []
        for condition in self.sampler.conditions.list_test_conditions():
            with self._open_evaluator(condition) as evaluator:
                scores.append(evaluator.evaluate_population(controllers, seed)[:, 0])
        return np.stack(scores, axis=1)

    def _run_sampled_episodes(self, seed: int, evaluate: Callable[[Evaluator, list[int]], np.ndarray]) -> np.ndarray:
        """Return the results [controller, episode, ...] of the evaluation with `seed`.

        `evaluate` is called once per distinct condition, with its evaluator and the seeds of its episodes.
        """
        episodes = self.sampler.draw_episodes(seed)
        indices_by_condition = collections.defaultdict(list)
        for index, episode in enumerate(episodes):
            indices_by_condition[episode.condition].append(index)
        results = []
        for condition, indices in indices_by_condition.items():
            with self._open_evaluator(condition) as evaluator:
                results.append(evaluate(evaluator, [episodes[index].seed for index in indices]))
        episode_order = np.argsort(np.concatenate(list(indices_by_condition.values())))
        return np.concatenate(results, axis=1)[:, episode_order]

    @contextlib.contextmanager
    def _open_evaluator(self, condition: Condition) -> Iterator[Evaluator]:
        """Yield the evaluator of `condition`, then release its PyBullet client or Gymnasium environments, if any."""
        evaluator = self._get_condition_evaluator(condition)
        try:
            yield evaluator
        finally:
            if not evaluator.runtime.compiled:
                evaluator.runtime.close()
