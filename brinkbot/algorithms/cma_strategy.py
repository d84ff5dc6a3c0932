"""The search distribution of CMA-ES and its update. Equation numbers are those of Hansen's tutorial (arXiv:1604.00772).

Selection amplifies any difference in rounding, so nothing here calls BLAS, LAPACK or libm, whose results depend on the
CPU. A Cholesky factor replaces the symmetric square root of the covariance matrix (Krause, Arbonès and Igel, 2016).
"""

import copy
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit, jit_allocating, jit_inline
from brinkbot.core.portable_math import exp, log
from brinkbot.core.rng import uniform
from brinkbot.core.state_dict import StateDict, flatten_state, restore_state

# The termination criteria of appendix B.3.
_SCORE_TOLERANCE = 1e-12
_MIN_RELATIVE_DEVIATION = 1e-12  # Relative to the initial step size
_MAX_DEVIATION = 1e4
_MAX_CONDITION_NUMBER = 1e14

# The attributes that are checkpointed. Their names are also the checkpoint keys.
_STATE_FIELDS = (
    "mean", "step_size", "covariance", "factor", "step_size_path", "covariance_path", "path_variance",
    "plateau_score", "plateau_length",
)  # fmt: skip


class CmaHyperparameters(NamedTuple):
    """The strategy parameters of CMA-ES. The comments give the tutorial's symbols."""

    weights: np.ndarray  # By rank. Negative weights update only the covariance matrix
    effective_parents: float  # mu_eff
    step_size_path_rate: float  # c_sigma
    step_size_damping: float  # d_sigma
    covariance_path_rate: float  # c_c
    rank_one_rate: float  # c_1
    rank_mu_rate: float  # c_mu


def compute_hyperparameters(dimension: int, population: int, *, separable: bool) -> CmaHyperparameters:
    """Return the default hyperparameters for `dimension` parameters and `population` samples per generation.

    The formulas are equations 49 to 58 or, if `separable`, those of Ros and Hansen (2008).
    """
    parent_count = population // 2
    zero_weight_rank, weight_count = (
        (parent_count + 1, parent_count) if separable else ((population + 1) / 2, population)
    )
    weights = np.array([log(float(zero_weight_rank)) - log(rank + 1.0) for rank in range(weight_count)])
    positive, negative = weights[:parent_count], weights[parent_count:]
    positive /= positive.sum()
    mu_eff = 1 / np.square(positive).sum()
    c_1 = 2 / (np.square(dimension + 1.3) + mu_eff)
    if separable:
        c_sigma, c_c = (mu_eff + 2) / (dimension + mu_eff + 3), 4 / (dimension + 4)
        c_mu = 2 / mu_eff / np.square(dimension + math.sqrt(2))
        c_mu += (1 - 1 / mu_eff) * (2 * mu_eff - 1) / ((dimension + 2) ** 2 + mu_eff)
        c_mu *= (dimension + 2) / 3
    else:
        c_sigma = (mu_eff + 2) / (dimension + mu_eff + 5)
        c_c = (4 + mu_eff / dimension) / (dimension + 4 + 2 * mu_eff / dimension)
        c_mu = 2 * (mu_eff - 2 + 1 / mu_eff) / ((dimension + 2) ** 2 + mu_eff)
    c_mu = min(c_mu, 1 - c_1 - 1e-8)
    if len(negative):
        negative /= -negative.sum()
        negative_mu_eff = 1 / np.square(negative).sum()
        negative *= min(1 + c_1 / c_mu, 1 + 2 * negative_mu_eff / (mu_eff + 2), (1 - c_1 - c_mu) / (dimension * c_mu))
    d_sigma = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (dimension + 1)) - 1) + c_sigma
    return CmaHyperparameters(weights, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu)


class CmaStrategy:
    """A normal distribution that adapts to maximise scores.

    A sample is a function of its 64-bit seed, so `update_distribution` regenerates the samples.

    Attributes:
        covariance: the upper triangle of the covariance matrix C or, if `separable`, one row with its diagonal.
        factor: the upper triangular U with C = UᵀU, in the same layout.
    """

    def __init__(self, mean: np.ndarray, step_size: float, population: int, *, separable: bool) -> None:
        dimension = len(mean)
        self.hyperparameters = compute_hyperparameters(dimension, population, separable=separable)
        self._initial_step_size = float(step_size)
        self._max_plateau_length = 10 + math.ceil(30 * dimension / population)
        self.mean = mean.astype(float)
        self.step_size = float(step_size)
        self.covariance = np.ones((1, dimension)) if separable else np.eye(dimension)
        self.factor = self.covariance.copy()
        self.step_size_path, self.covariance_path = np.zeros(dimension), np.zeros(dimension)
        self.path_variance = 0.0  # The variance of a component of `step_size_path` under random selection
        self.plateau_score, self.plateau_length = 0.0, 0  # The latest run of generations in which all scores were equal

    def sample_points(self, seeds: np.ndarray) -> np.ndarray:
        """Return a row of parameters for each of the uint64 `seeds`."""
        return _sample_points(self.mean, self.step_size, self.factor, seeds)

    def update_distribution(self, seeds: np.ndarray, scores: np.ndarray) -> None:
        """Adapt the distribution to the `scores` of `sample_points(seeds)`."""
        weights, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu = self.hyperparameters
        dimension = len(self.mean)
        ranked_seeds = seeds[np.argsort(-scores, kind="stable")]
        mean_noise, mean_step, rank_mu_update = _recombine_steps(self.factor, ranked_seeds, weights)
        self.mean += self.step_size * mean_step  # Equation 42

        innovation = c_sigma * (2 - c_sigma)
        self.step_size_path = (1 - c_sigma) * self.step_size_path + math.sqrt(innovation * mu_eff) * mean_noise  # 43
        self.path_variance = (1 - innovation) * self.path_variance + innovation
        expected_norm = math.sqrt(dimension) * (1 - 1 / (4 * dimension) + 1 / (21 * dimension**2))
        relative_norm = math.sqrt(np.square(self.step_size_path).sum()) / expected_norm
        self.step_size *= exp(c_sigma / d_sigma * (relative_norm - 1))  # 44

        h_sigma = float(relative_norm / math.sqrt(self.path_variance) < 1.4 + 2 / (dimension + 1))
        innovation = c_c * (2 - c_c)
        path_step = h_sigma * math.sqrt(innovation * mu_eff) * mean_step
        self.covariance_path = (1 - c_c) * self.covariance_path + path_step  # 45
        self.covariance *= 1 + c_1 * (1 - h_sigma) * innovation - c_1 - c_mu * weights.sum()  # 47
        self.covariance += c_mu * rank_mu_update
        _add_outer_product(self.covariance, c_1, self.covariance_path)
        self.factor = np.sqrt(self.covariance) if self._is_diagonal else _compute_cholesky_factor(self.covariance)

        if abs(scores - self.plateau_score).max() < _SCORE_TOLERANCE:
            self.plateau_length += 1
        else:
            self.plateau_score, self.plateau_length = float(scores[0]), 0

    def should_restart(self) -> bool:
        """Return whether the search has converged, has diverged, or has stayed on a plateau."""
        variances, pivots = (
            matrix[0] if self._is_diagonal else matrix.diagonal() for matrix in (self.covariance, self.factor)
        )
        # The pivots give a lower bound of the condition number, and are NaN if the factorisation failed.
        if not pivots.max() < pivots.min() * math.sqrt(_MAX_CONDITION_NUMBER):
            return True
        deviations = self.step_size * np.sqrt(variances)
        return bool(
            self.plateau_length >= self._max_plateau_length
            or not _MIN_RELATIVE_DEVIATION * self._initial_step_size <= deviations.max() <= _MAX_DEVIATION
            or (self.mean == self.mean + 0.2 * deviations).any()
        )

    def get_state_dict(self) -> StateDict:
        return flatten_state(self._get_state())

    def with_state_dict(self, state: Mapping[str, np.ndarray]) -> CmaStrategy:
        for name, array in self.get_state_dict().items():
            actual, expected = (state[name].dtype, state[name].shape), (array.dtype, array.shape)
            if actual != expected:
                raise ValueError(f"{name} has the dtype and shape {actual}, expected {expected}")
        strategy = copy.copy(self)
        vars(strategy).update(restore_state(self._get_state(), state))
        return strategy

    def _get_state(self) -> dict[str, np.ndarray | float]:
        return {name: getattr(self, name) for name in _STATE_FIELDS}

    @property
    def _is_diagonal(self) -> bool:
        return len(self.covariance) == 1


@jit_inline
def _add_scaled_vector(target: np.ndarray, scale: float, vector: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] += scale * vector[index]


@jit_inline
def _fill_standard_normal(rng_state: np.ndarray, values: np.ndarray) -> None:
    """Fill `values` by Marsaglia's polar method, which gives two values per logarithm and needs no cosine."""
    index = 0
    while index < len(values):
        x, y = 2 * uniform(rng_state) - 1, 2 * uniform(rng_state) - 1
        squared_radius = x * x + y * y
        if 0 < squared_radius < 1:
            scale = math.sqrt(-2 * log(squared_radius) / squared_radius)
            values[index] = scale * x
            if index + 1 < len(values):
                values[index + 1] = scale * y
            index += 2


@jit_inline
def _sample_step(factor: np.ndarray, rng_state: np.ndarray, noise: np.ndarray, step: np.ndarray) -> None:
    """Write z ~ N(0, I) to `noise`, and y = Uᵀz ~ N(0, C) to `step`, where U is `factor` (equations 38 and 39)."""
    _fill_standard_normal(rng_state, noise)
    for index in range(len(noise)):
        step[index] = factor[0, index] * noise[index if len(factor) == 1 else 0]
    for row in range(1, len(factor)):
        _add_scaled_vector(step[row:], noise[row], factor[row, row:])


@jit_allocating
def _sample_points(mean: np.ndarray, step_size: float, factor: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    points, noise, rng_states = np.empty((len(seeds), len(mean))), np.empty(len(mean)), seeds.copy()
    for row, point in enumerate(points):
        _sample_step(factor, rng_states[row : row + 1], noise, point)
        for index in range(len(mean)):
            point[index] = mean[index] + step_size * point[index]
    return points


@jit_allocating
def _recombine_steps(
    factor: np.ndarray, ranked_seeds: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weighted means of the parents' z and y (equation 41), and the weighted sum of yyᵀ (46 and 47).

    The samples are regenerated from `factor` and `ranked_seeds`. `weights` has one element per rank.
    """
    dimension, rng_states = factor.shape[1], ranked_seeds.copy()
    noise, step = np.empty(dimension), np.empty(dimension)
    mean_noise, mean_step, rank_mu_update = np.zeros(dimension), np.zeros(dimension), np.zeros(factor.shape)
    for rank, weight in enumerate(weights):
        _sample_step(factor, rng_states[rank : rank + 1], noise, step)
        if weight > 0:
            _add_scaled_vector(mean_noise, weight, noise)
            _add_scaled_vector(mean_step, weight, step)
            _add_outer_product(rank_mu_update, weight, step)
        else:
            squared_norm = 0.0
            for value in noise:
                squared_norm += value * value
            _add_outer_product(rank_mu_update, weight * dimension / squared_norm, step)
    return mean_noise, mean_step, rank_mu_update


@jit
def _add_outer_product(matrix: np.ndarray, scale: float, vector: np.ndarray) -> None:
    """Add `scale` × `vector` `vector`ᵀ to `matrix`, which is an upper triangle or one row with a diagonal."""
    if len(matrix) == 1:
        for index, value in enumerate(vector):
            matrix[0, index] += scale * value * value
    else:
        for row, value in enumerate(vector):
            _add_scaled_vector(matrix[row, row:], scale * value, vector[row:])


@jit_allocating
def _compute_cholesky_factor(covariance: np.ndarray) -> np.ndarray:
    """Return the upper triangular U with UᵀU = `covariance`. U contains NaN if `covariance` isn't positive definite."""
    factor = covariance.copy()
    for row in range(len(factor)):
        for earlier in range(row):
            _add_scaled_vector(factor[row, row:], -factor[earlier, row], factor[earlier, row:])
        pivot = math.sqrt(factor[row, row])
        for column in range(row, len(factor)):
            factor[row, column] /= pivot
    return factor
