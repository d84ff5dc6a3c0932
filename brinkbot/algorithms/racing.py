"""Racing: re-evaluate the best candidates, so that score noise doesn't select the champion."""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot.algorithms.base import Method
from brinkbot.algorithms.search import Search
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.core.portable_math import LN2, exp
from brinkbot.core.validation import Fraction, require_integer, require_range
from brinkbot.evaluation.evaluator import Evaluation

_PRIOR_WEIGHT = 3.0  # The prior mean counts as this many evaluations.
_PRIOR_WINDOW = 16  # A robot's prior mean is the lower quartile of its scores in this many latest epochs.


class Racing(Method):
    """Racing with a candidate pool per robot. Each epoch re-evaluates a pool member or evaluates a member's variation.

    Candidates are ranked by their posterior mean: the mean score, shrunk towards a pessimistic prior while they have
    few evaluations. The highest ranked is the champion, and a new candidate replaces the lowest. The search is
    invariant to the offset and the scale of the scores.
    """

    pool_size: Annotated[int, require_integer(2, 100)] = 8
    """Number of candidates in each robot's pool."""
    retest_rate: Fraction = 0.3
    """Probability that an epoch re-evaluates the champion or the candidate with the highest mean."""
    half_life: Annotated[float, require_range(1, 1e9)] = 70.0
    """Half-life of a score's weight in epochs, so that robots track changing conditions."""

    checkpoint_keys: ClassVar[dict[str, str]] = {
        "candidate_ids": "names",
        "mean_scores": "means",
        "score_weights": "tests",
        "recent_scores": "recent",
        "prior_means": "poor",
        "selected_rows": "chosen",
        "is_reevaluation": "retested",
    }

    @property
    def controllers_per_robot(self) -> int:
        return self.pool_size

    def get_default_mechanism(self, controller_type: ControllerKind) -> str | None:
        return "upstream" if controller_type.upstream_mapping_class else None

    def get_communication_links(self, search: Search) -> np.ndarray:
        """Return the communication links of `search` as rows (receiver, sender). Racing has only self-links."""
        return np.arange(len(search.robots)).repeat(2).reshape(-1, 2)

    def begin(self, search: Search) -> None:
        robot_count = len(search.robots)
        shape = robot_count, self.pool_size
        search.pools = search.create(search.robots)[np.arange(robot_count).repeat(self.pool_size)]
        search.candidate_ids = np.full(shape, -1)
        search.mean_scores = np.full(shape, -np.inf)
        search.score_weights = np.zeros(shape)
        search.recent_scores = np.zeros((robot_count, _PRIOR_WINDOW))
        search.prior_means = np.zeros(robot_count)
        search.selected_rows = self._to_pool_rows(np.zeros(robot_count, np.int64))
        search.is_reevaluation = np.zeros(robot_count, np.bool_)

    def ask(self, search: Search) -> Controllers:
        if not search.step:
            return search.pools[search.selected_rows]
        # With probability 0.5 a robot selects its champion. Otherwise it selects the member with the highest mean to
        # re-evaluate, or a random member to vary.
        reevaluation_draws, champion_draws, parent_draws = search.rng.random((3, len(search.robots)))
        search.is_reevaluation = reevaluation_draws < self.retest_rate
        random_slots = (parent_draws * self.pool_size).astype(np.int64)
        other_slots = np.where(search.is_reevaluation, search.mean_scores.argmax(axis=1), random_slots)
        search.selected_rows = np.where(
            champion_draws < 0.5, self._find_champion_rows(search), self._to_pool_rows(other_slots)
        )

        candidates = search.pools[search.selected_rows]
        is_varied = ~search.is_reevaluation
        is_on_plateau = is_varied & (search.recent_scores[:, -1] == search.recent_scores[:, -2]) & (search.step > 1)
        for mask in (is_varied, is_on_plateau, is_on_plateau):  # On a plateau, apply the variation three times.
            if mask.any():
                candidates[mask] = search.varied(candidates[mask])
        return candidates

    def tell(self, search: Search, candidates: Controllers, evaluation: Evaluation) -> dict[str, np.ndarray]:
        scores = evaluation.scores.copy()
        search.recent_scores[:, :-1] = search.recent_scores[:, 1:] if search.step else scores[:, None]
        search.recent_scores[:, -1] = scores
        search.prior_means = np.sort(search.recent_scores)[:, _PRIOR_WINDOW // 4]
        search.score_weights *= exp(-LN2 / self.half_life)

        pools = _CandidateStatistics(search.candidate_ids, search.mean_scores, search.score_weights)
        rows, is_reevaluation = search.selected_rows, search.is_reevaluation
        new_ids = search.step * len(search.robots) + np.arange(len(search.robots))
        messages = _CandidateStatistics(
            np.where(is_reevaluation, pools.candidate_ids.flat[rows], new_ids),
            np.where(is_reevaluation, pools.mean_scores.flat[rows], scores),
            np.where(is_reevaluation, pools.score_weights.flat[rows], 0),
        )
        slot_senders = np.full(pools.candidate_ids.shape, -1)
        _update_pools(pools, search.prior_means, messages, scores, self.get_communication_links(search), slot_senders)

        replaced_rows = np.flatnonzero(slot_senders >= 0)
        if len(replaced_rows):
            # Indexing a batch updates the selected controllers' state, so select each sender's candidate only once.
            senders, sender_indices = np.unique(slot_senders.flat[replaced_rows], return_inverse=True)
            search.pools[replaced_rows] = candidates[senders][sender_indices]
        return {"incumbent": search.mean_scores.flat[self._find_champion_rows(search)]}

    def best(self, search: Search) -> Controllers:
        return search.pools[self._find_champion_rows(search)]

    def _find_champion_rows(self, search: Search) -> np.ndarray:
        means = _compute_posterior_mean(search.mean_scores, search.score_weights, search.prior_means[:, None])
        return self._to_pool_rows(means.argmax(axis=1))

    def _to_pool_rows(self, slots: np.ndarray) -> np.ndarray:
        """Convert `slots`, one index into each robot's pool, to rows of `search.pools`."""
        return np.arange(len(slots)) * self.pool_size + slots


class _CandidateStatistics(NamedTuple):
    """The score statistics of candidates, as arrays of equal shape."""

    candidate_ids: np.ndarray  # Equal only for copies of one candidate; -1 for an empty slot
    mean_scores: np.ndarray
    score_weights: np.ndarray  # The number of scores in each mean, with exponential decay


@jit_inline
def _compute_posterior_mean(mean: Any, weight: Any, prior_mean: Any) -> Any:
    """Shrink `mean`, an average of `weight` scores, towards `prior_mean`. A lower `mean` is returned unchanged."""
    return mean - np.maximum(mean - prior_mean, 0.0) * _PRIOR_WEIGHT / (weight + _PRIOR_WEIGHT)


@jit
def _update_pools(
    pools: _CandidateStatistics,
    prior_means: np.ndarray,
    messages: _CandidateStatistics,
    scores: np.ndarray,
    links: np.ndarray,
    slot_senders: np.ndarray,
) -> None:
    """For each row (receiver, sender) of `links`, add the sender's candidate and score to the receiver's pool.

    The sender's element of `scores` updates the candidate's statistics in `pools`, or in `messages` if it is new to
    the receiver, so no score counts twice. `slot_senders` [robot, slot] receives each inserted candidate's sender.
    """
    for link in links:
        receiver, sender = link[0], link[1]
        ids, means, weights = pools.candidate_ids[receiver], pools.mean_scores[receiver], pools.score_weights[receiver]
        target_slot, lowest_posterior, is_in_pool = 0, np.inf, False
        for slot in range(len(ids)):
            posterior = _compute_posterior_mean(means[slot], weights[slot], prior_means[receiver])
            if ids[slot] == messages.candidate_ids[sender]:
                target_slot, is_in_pool = slot, True
                break
            if posterior < lowest_posterior:
                target_slot, lowest_posterior = slot, posterior
        if is_in_pool:
            mean, weight = means[target_slot], weights[target_slot]
        else:
            mean, weight = messages.mean_scores[sender], messages.score_weights[sender]
        mean, weight = mean + (scores[sender] - mean) / (weight + 1), weight + 1
        if is_in_pool or _compute_posterior_mean(mean, weight, prior_means[receiver]) >= lowest_posterior:
            ids[target_slot], means[target_slot], weights[target_slot] = messages.candidate_ids[sender], mean, weight
            if not is_in_pool:
                slot_senders[receiver, target_slot] = sender
