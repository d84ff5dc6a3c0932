"""Parent selection. Each scheme returns `count` indices into the population, drawn with replacement."""

import numpy as np

from brinkbot._jit.decorators import jit_allocating, jit_inline
from brinkbot.core.portable_math import exp
from brinkbot.core.rng import RngState, below, uniform


@jit_allocating
def select_roulette(log_weights: np.ndarray, count: int, rng_state: RngState) -> np.ndarray:
    """Draw `count` indices with probabilities proportional to exp(`log_weights`)."""
    prefix_sums = np.empty(len(log_weights))
    selected = np.empty(count, np.int64)
    max_log_weight = -np.inf  # Subtracted to prevent overflow
    for index in range(len(prefix_sums)):
        max_log_weight = max(max_log_weight, log_weights[index])
    total = 0.0
    for index in range(len(prefix_sums)):
        prefix_sums[index] = total
        total += exp(log_weights[index] - max_log_weight)
    for draw in range(count):
        # A branchless binary search for the last prefix sum that doesn't exceed the target
        target = uniform(rng_state) * total
        index, length = 0, len(prefix_sums)
        while length > 1:
            half = length >> 1
            index += half * (prefix_sums[index + half] <= target)
            length -= half
        selected[draw] = index
    return selected


@jit_allocating
def select_tournament(scores: np.ndarray, tournament_size: int, count: int, rng_state: RngState) -> np.ndarray:
    """Return the index of the maximum of `scores` in each of `count` random samples of `tournament_size`."""
    selected = np.empty(count, np.int64)
    for draw in range(count):
        selected[draw] = below(rng_state, len(scores))
        for _ in range(tournament_size - 1):
            index = below(rng_state, len(scores))
            if scores[index] > scores[selected[draw]]:
                selected[draw] = index
    return selected


def select_lexicase(cases: np.ndarray, count: int, rng_state: RngState) -> np.ndarray:
    """Draw `count` rows of the scores `cases` [member, case] by semi-dynamic ε-lexicase (La Cava et al., 2019).

    Each case's ε is the median absolute deviation of its scores.
    """
    scores_by_case = np.ascontiguousarray(cases.T)
    median_ranks = [(len(cases) - 1) // 2, len(cases) // 2]
    medians = np.sort(scores_by_case)[:, median_ranks].mean(axis=1, keepdims=True)
    epsilons = np.sort(abs(scores_by_case - medians))[:, median_ranks].mean(axis=1)
    return _select_members_by_cases(scores_by_case, epsilons, count, rng_state)


@jit_allocating
def _select_members_by_cases(
    scores_by_case: np.ndarray, epsilons: np.ndarray, count: int, rng_state: RngState
) -> np.ndarray:
    """Select `count` members, each by filtering on the rows of `scores_by_case` in random order, within `epsilons`."""
    selected = np.empty(count, np.int64)
    case_order = np.arange(len(scores_by_case))
    pool = np.arange(scores_by_case.shape[1])
    for draw in range(count):
        pool_size = len(pool)
        for position in range(len(case_order)):  # An incremental Fisher-Yates shuffle
            other = position + below(rng_state, len(case_order) - position)
            case_order[position], case_order[other] = case_order[other], case_order[position]
            case = case_order[position]
            pool_size = _partition_pool(scores_by_case[case], epsilons[case], pool, pool_size)
            if pool_size == 1:
                break
        selected[draw] = pool[below(rng_state, pool_size)]
    return selected


@jit_inline
def _partition_pool(scores: np.ndarray, epsilon: float, pool: np.ndarray, pool_size: int) -> int:
    """Partition `pool[:pool_size]`: members within `epsilon` of their maximum `scores` first. Return their count."""
    best_score, retained_count = -np.inf, 0
    for index in range(pool_size):
        best_score = max(best_score, scores[pool[index]])
    for index in range(pool_size):
        if scores[pool[index]] >= best_score - epsilon:
            pool[index], pool[retained_count] = pool[retained_count], pool[index]
            retained_count += 1
    return retained_count
