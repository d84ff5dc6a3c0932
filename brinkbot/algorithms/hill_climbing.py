"""Stochastic hill climbing, the method of the criticality paper."""

from typing import Annotated, ClassVar

import numpy as np

from brinkbot.algorithms.base import Method
from brinkbot.algorithms.search import Search
from brinkbot.controllers.batch import Controllers
from brinkbot.core.config import ActiveIf
from brinkbot.core.validation import Fraction, require_integer
from brinkbot.evaluation.evaluator import Evaluation


class HillClimbing(Method):
    """An independent hill climber per robot, which accepts a candidate that scores at least as much as the incumbent.

    A robot's champion is its incumbent or, until it has accepted a candidate, its best candidate.

    With `rescore_every` = n, every n-th candidate is the unchanged incumbent. The incumbent's score is then the running
    mean of its evaluations, in which the latest has a weight of at least `forgetting`.
    """

    rescore_every: Annotated[int, require_integer(0, 1_000_000)] = 0
    """Interval in epochs at which the incumbent is re-evaluated and its scores averaged; 0 for never."""
    forgetting: Annotated[Fraction, ActiveIf(lambda method: method.rescore_every)] = 0.0
    """With `rescore_every`: minimum weight of the latest score in the incumbent's mean."""
    keep_ties: bool = True
    """Whether a candidate whose score equals the incumbent's is accepted."""
    repeat_winners: bool = False
    """Whether an accepted candidate is evaluated again in the next epoch."""

    has_independent_robots: ClassVar[bool] = True
    checkpoint_keys: ClassVar[dict[str, str]] = {
        "rng_states": "chance",
        "evaluation_counts": "times_scored",
        "accepted": "won",
        "previous_candidates": "last",
    }

    def begin(self, search: Search) -> None:
        robot_count = len(search.robots)
        search.incumbents = search.create(search.robots)
        search.champions = search.incumbents[:]
        search.rng_states = search.create_rng_states("adapter", search.robots)
        search.scores = np.full(robot_count, search.least_score)  # The incumbents' scores
        search.evaluation_counts = np.zeros(robot_count, np.int64)  # 0 until a candidate is accepted
        search.champion_scores = np.full(robot_count, -np.inf)
        search.accepted = np.zeros(robot_count, np.bool_)
        # The batch is empty unless controller state persists from one candidate to the next.
        search.previous_candidates = search.incumbents.copy()[: None if search.kind.inherits_state else 0]

    def ask(self, search: Search) -> Controllers:
        candidates = search.incumbents.copy()
        if search.step and not self._is_reevaluation(search.step):
            search.vary(candidates, search.rng_states)
            if self.repeat_winners and search.accepted.any():
                candidates[search.accepted] = search.incumbents[search.accepted]
        if search.kind.inherits_state:
            search.kind.transfer_state(search.previous_candidates, candidates)
        return candidates

    def tell(self, search: Search, candidates: Controllers, evaluation: Evaluation) -> dict[str, np.ndarray]:
        scores = evaluation.scores
        override = None
        if not self._is_reevaluation(search.step):
            for variation in search.variations:
                override = variation.accepts(scores, search.scores, search.rng_states)
        accepted = self._accept_candidates(search.step, scores, search.scores, search.evaluation_counts, override)
        search.accepted = accepted
        if search.kind.inherits_state:
            search.previous_candidates = candidates

        is_new_best = accepted | ((search.evaluation_counts == 0) & (scores >= search.champion_scores))
        if is_new_best.any():
            search.champion_scores[is_new_best] = scores[is_new_best]
            search.champions[is_new_best] = champions = candidates[is_new_best]
            are_all_accepted = (accepted == is_new_best).all()  # The usual case, which saves a copy
            search.incumbents[accepted] = champions if are_all_accepted else champions[accepted[is_new_best]]
        return {"incumbent": search.scores}

    def best(self, search: Search) -> Controllers:
        return search.champions

    def count_accepted_variations(self, scores: np.ndarray, least_score: float) -> np.ndarray:
        """Return the number of variations that each robot accepted, given its candidates' `scores` [robot, epoch]."""
        robot_count = len(scores)
        incumbent_scores = np.full(robot_count, least_score)
        evaluation_counts = np.zeros(robot_count, np.int64)
        variation_counts = np.zeros(robot_count, np.int64)
        accepted = np.zeros(robot_count, np.bool_)
        for step, epoch_scores in enumerate(scores.T):
            is_repeat = accepted & self.repeat_winners
            accepted = self._accept_candidates(step, epoch_scores, incumbent_scores, evaluation_counts)
            if step and not self._is_reevaluation(step):
                variation_counts += accepted & ~is_repeat
        return variation_counts

    def _accept_candidates(
        self,
        step: int,
        scores: np.ndarray,
        incumbent_scores: np.ndarray,
        evaluation_counts: np.ndarray,
        override: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the acceptance mask for `scores`, and update `incumbent_scores` and `evaluation_counts` in place.

        `override` is a mask from a variation operator's acceptance rule, which replaces the comparison of scores.
        """
        if self._is_reevaluation(step):
            evaluation_counts += 1
            np.nan_to_num(incumbent_scores, copy=False, neginf=0)
            window_length = 1 / self.forgetting if self.forgetting else np.inf
            incumbent_scores += (scores - incumbent_scores) / np.minimum(evaluation_counts, window_length)
            return np.ones(len(scores), np.bool_)
        if override is not None:
            accepted = override
        else:
            accepted = scores >= incumbent_scores if self.keep_ties else scores > incumbent_scores
        incumbent_scores[accepted] = scores[accepted]
        evaluation_counts[accepted] = 1
        return accepted

    def _is_reevaluation(self, step: int) -> bool:
        return bool(self.rescore_every and (step + 1) % self.rescore_every == 0)
