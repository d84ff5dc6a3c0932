"""Confidence intervals and significance tests. The sampling unit is always the replicate."""

import functools

import numpy as np
from scipy import optimize, special, stats

from brinkbot._jit.decorators import jit_allocating

SIGNIFICANCE_LEVEL = 0.05
# The minimum for an interval. With 4, 3 or 2 replicates, the width is up to 1.8, 2.9 or 12.7 times the sample range.
MIN_REPLICATES = 5
_MAX_EXACT_PAIRS = 100 * 100  # The cost of an exact test is quadratic in the number of replicate pairs.


def compute_confidence_interval(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the mean of `values` over axis 0 and the bounds of Student's 95% interval, mean ± t × standard error.

    The bounds are NaN if `values` is constant or shorter than `MIN_REPLICATES`. With `weights`, the standard error is
    the jackknife's and the sample size is Kish's, (Σw)² / Σw². Equal weights reduce both to the unweighted formulas.
    """
    count = len(values)
    weights = np.ones(count) if weights is None else weights
    mean = np.average(values, axis=0, weights=weights)
    effective_count = weights.sum() ** 2 / (weights**2).sum()
    if effective_count < MIN_REPLICATES:
        return np.array([mean, mean * np.nan, mean * np.nan])
    jackknife_deviations = ((values - mean).T * weights / (weights.sum() - weights)).T
    standard_error = np.sqrt((count - 1) * jackknife_deviations.var(axis=0))
    quantile = stats.t.ppf(1 - SIGNIFICANCE_LEVEL / 2, effective_count - 1)
    half_width = np.where(np.ptp(values, axis=0) > 0, quantile * standard_error, np.nan)
    return np.array([mean, mean - half_width, mean + half_width])


def compute_wilcoxon_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Return the two-sided p-value of the Wilcoxon rank-sum (Mann–Whitney) test, conditional on the ties.

    The test is exact if `first` and `second` have up to 100 values each. Larger samples use the saddlepoint method,
    which, unlike the normal approximation, stays accurate in the far tail that Holm's correction needs.
    """
    first, second = sorted((first, second), key=len)
    pooled = np.concatenate([first, second])
    sorted_values = np.sort(pooled)
    # Twice the midranks, less 1
    ranks = sorted_values.searchsorted(pooled, "left") + sorted_values.searchsorted(pooled, "right")
    if np.ptp(ranks) == 0:
        return 1.0
    ranks = (ranks - ranks.min()) // np.gcd.reduce(ranks - ranks.min())
    size = len(first)
    rank_sum = ranks[:size].sum()
    ranks = np.sort(ranks)
    if size * len(second) > _MAX_EXACT_PAIRS:
        return min(1.0, 2 * _compute_saddlepoint_tail(ranks, size, rank_sum))
    subset_counts = _compute_null_distribution(tuple(ranks.tolist()), size)
    index = rank_sum - ranks[:size].sum()
    return min(1.0, float(2 * min(subset_counts[: index + 1].sum(), subset_counts[index:].sum()) / subset_counts.sum()))


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Return `p_values` adjusted for multiple comparisons by the Holm–Bonferroni method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


@functools.lru_cache(maxsize=64)
def _compute_null_distribution(ranks: tuple[int, ...], size: int) -> np.ndarray:
    return _count_subsets_by_sum(np.array(ranks), size)


@jit_allocating
def _count_subsets_by_sum(ranks: np.ndarray, size: int) -> np.ndarray:
    """Return the number of subsets of `size` of the sorted `ranks` with each sum, starting from the minimum sum."""
    subset_counts = np.zeros((size + 1, ranks[-size:].sum() - ranks[:size].sum() + 1))
    row_lengths = np.ones(size + 1, np.int64)
    subset_counts[0, 0] = 1
    for index in range(len(ranks)):
        for subset_size in range(min(index, size - 1), max(0, size - len(ranks) + index) - 1, -1):
            shift = ranks[index] - ranks[subset_size]
            source_row, target_row = subset_counts[subset_size], subset_counts[subset_size + 1, shift:]
            for offset in range(row_lengths[subset_size]):
                target_row[offset] += source_row[offset]
            row_lengths[subset_size + 1] = shift + row_lengths[subset_size]
    return subset_counts[size].copy()


def _compute_saddlepoint_tail(ranks: np.ndarray, size: int, rank_sum: int) -> float:
    """Return the one-sided tail probability that `size` random `ranks` sum to `rank_sum`, after Skovgaard (1987)."""
    sample_fraction = size / len(ranks)
    excess = rank_sum - size * ranks.mean()
    step = 1 / ranks.std()
    if abs(excess) <= 0.5:
        return 0.5
    terms = np.column_stack([np.ones(len(ranks)), np.sign(excess) * (ranks - ranks.mean()) * step])
    observed = np.array([size, (abs(excess) - 0.5) * step])
    untilted = np.array([special.logit(sample_fraction), 0])

    def compute_objective_and_gradient(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        return np.logaddexp(0, terms @ tilt).sum() - tilt @ observed, special.expit(terms @ tilt) @ terms - observed

    def compute_hessian(tilt: np.ndarray) -> np.ndarray:
        return terms.T * special.expit(terms @ tilt) * special.expit(-terms @ tilt) @ terms

    saddle = optimize.minimize(
        compute_objective_and_gradient, untilted, method="trust-exact", jac=True, hess=compute_hessian, tol=1e-7
    )
    w = np.sqrt(2 * max(0, compute_objective_and_gradient(untilted)[0] - saddle.fun))
    u = (
        2
        * np.sinh(saddle.x[1] * step / 2)
        / step
        * np.sqrt(np.linalg.det(saddle.hess) / (size * (1 - sample_fraction)))
    )
    return float(special.ndtr(-w - np.log(u / w) / w if w > 0.01 else -w))
