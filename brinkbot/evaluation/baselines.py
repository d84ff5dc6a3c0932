"""Baseline scores for normalization: those of a task's reference policy, a random policy and constant policies."""

import functools
import itertools

import numpy as np

from brinkbot.envs.base import TaskRuntime
from brinkbot.envs.policies import FIRST_CONSTANT
from brinkbot.evaluation.cuda import create_evaluator

_MAX_UNSCREENED_ACTIONS = 32  # Up to this many constant actions are all evaluated on every seed.
_MAX_ENUMERATED_ACTIONS = 256  # Up to this many are screened exhaustively, and more by coordinate ascent.
_RANDOM_START_COUNT = 32  # The number of random initial actions for coordinate ascent
_SELECTED_ACTION_COUNT = 3  # The number of actions that pass the screening


class BaselineEvaluator:
    """An evaluator of a task's scripted policies.

    If there are many constant actions, they are screened once on `screening_seed`, and only the best are evaluated.
    """

    def __init__(self, runtime: TaskRuntime, screening_seed: int) -> None:
        self._runtime = runtime
        self._evaluator = create_evaluator(None, runtime)
        self._screening_seed = screening_seed

    def evaluate(self, seed: int) -> np.ndarray:
        """Return the reference score on `seed`, followed by the scores of the policies that ignore their inputs."""
        scores = self._evaluator.evaluate_scripted_policies(self._constant_actions, seed, first_policy=0)
        reference_score, random_score, *constant_scores = scores
        return np.array(
            [reference_score, *constant_scores, *([] if self._runtime.baseline_outputs else [random_score])]
        )

    @functools.cached_property
    def _constant_actions(self) -> np.ndarray:
        """The constant actions [action, output] to evaluate on every seed."""
        bound, output_count = self._runtime.channels.bound, self._runtime.channels.outputs
        levels = np.array(
            self._runtime.baseline_outputs or (np.linspace(-bound, bound, 9) if bound else (0.0, 1.0)), float
        )
        if len(levels) ** output_count <= _MAX_ENUMERATED_ACTIONS:
            actions = np.array(list(itertools.product(levels, repeat=output_count)))
            return actions if len(actions) <= _MAX_UNSCREENED_ACTIONS else self._select_best_actions(actions)
        random_actions = np.random.default_rng(0).choice(levels, (_RANDOM_START_COUNT, output_count))
        best_actions = self._select_best_actions(np.vstack([np.outer(levels, np.ones(output_count)), random_actions]))
        for output in [*range(output_count)] * 2:  # Two sweeps of coordinate ascent
            neighbors = np.where(np.arange(output_count) == output, levels[:, None], best_actions[0])
            best_actions = self._select_best_actions(np.unique(np.vstack([best_actions, neighbors]), axis=0))
        return best_actions

    def _select_best_actions(self, actions: np.ndarray) -> np.ndarray:
        scores = self._evaluator.evaluate_scripted_policies(actions, self._screening_seed, FIRST_CONSTANT)
        return actions[np.argsort(-scores, kind="stable")[:_SELECTED_ACTION_COUNT]]
