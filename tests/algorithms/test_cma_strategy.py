"""Tests of CMA-ES against the `cmaes` library, an independent reference implementation."""

import os
import platform
import subprocess
import sys

import cmaes
import numpy as np
import pytest
from scipy import stats

from brinkbot.algorithms.cma_strategy import CmaStrategy


def compute_sphere_cost(points):
    return np.square(points).sum(axis=-1)


def compute_ellipsoid_cost(points):
    return compute_sphere_cost(points * np.logspace(0, 3, points.shape[-1]))


def compute_rosenbrock_cost(points):
    return compute_sphere_cost(10 * (points[..., 1:] - points[..., :-1] ** 2)) + compute_sphere_cost(
        1 - points[..., :-1]
    )


def create_reference_optimizer(mean, population, separable, seed=0):
    return (cmaes.SepCMA if separable else cmaes.CMA)(mean.copy(), 0.5, population_size=population, seed=seed)


def run_generation(strategy, cost_function, population, rng):
    seeds = rng.integers(2**64, size=population, dtype=np.uint64)
    points = strategy.sample_points(seeds)
    costs = cost_function(points)
    strategy.update_distribution(seeds, -costs)
    return points, costs


def test_initial_samples_are_independent_and_normal():
    seeds = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
    points = CmaStrategy(np.full(5, 3.0), 0.5, 10, separable=False).sample_points(seeds)
    assert stats.kstest(points.ravel(), stats.norm(3, 0.5).cdf).pvalue > 0.01
    np.testing.assert_allclose(np.cov(points.T), 0.25 * np.eye(5), atol=0.01)


@pytest.mark.parametrize("separable", [False, True])
@pytest.mark.parametrize(("dimension", "population"), [(2, 4), (7, 11), (30, 100)])
def test_updates_match_reference_on_same_samples(dimension, population, separable):
    rng = np.random.default_rng(0)
    mean = rng.normal(size=dimension)
    strategy = CmaStrategy(mean, 0.5, population, separable=separable)
    reference = create_reference_optimizer(mean, population, separable)
    for generation in range(30):
        if not separable:
            # The step-size paths differ by the rotation from the Cholesky factor to the symmetric square root.
            left, _, right = np.linalg.svd(strategy.factor.T)
            reference._p_sigma = left @ right @ strategy.step_size_path
        reference._g = generation - 1  # Its h_sigma counts one generation more than the tutorial's.
        reference.tell(list(zip(*run_generation(strategy, compute_rosenbrock_cost, population, rng), strict=True)))
        covariance = strategy.factor[0] ** 2 if separable else strategy.factor.T @ strategy.factor
        np.testing.assert_allclose(strategy.mean, reference.mean, atol=1e-9)
        np.testing.assert_allclose(strategy.step_size, reference._sigma, rtol=1e-6)
        np.testing.assert_allclose(covariance, reference._C, atol=1e-6)


@pytest.mark.parametrize(
    ("cost_function", "separable"),
    [
        (compute_sphere_cost, False),
        (compute_ellipsoid_cost, False),
        (compute_rosenbrock_cost, False),
        (compute_ellipsoid_cost, True),
    ],
)
def test_convergence_speed_matches_reference(cost_function, separable):
    def count_generations(seed):
        strategy, rng = CmaStrategy(np.full(6, 0.3), 0.5, 16, separable=separable), np.random.default_rng(seed)
        for generation in range(500):
            if run_generation(strategy, cost_function, 16, rng)[1].min() < 1e-9:
                return generation
            assert not strategy.should_restart()
        return np.inf

    def count_reference_generations(seed):
        reference = create_reference_optimizer(np.full(6, 0.3), 16, separable, seed)
        for generation in range(500):
            points = np.array([reference.ask() for _ in range(16)])
            costs = cost_function(points)
            reference.tell(list(zip(points, costs, strict=True)))
            if costs.min() < 1e-9:
                return generation
        return np.inf

    actual, expected = (
        np.median([*map(count, range(5))]) for count in (count_generations, count_reference_generations)
    )
    assert actual < 1.2 * expected < np.inf


@pytest.mark.parametrize("separable", [False, True])
@pytest.mark.parametrize(
    "cost_function",
    [
        compute_sphere_cost,
        lambda points: points[:, 0],
        lambda points: 0 * points[:, 0],
        lambda points: points[:, 0] ** 2,
    ],
    ids=["convergence", "divergence", "plateau", "degeneracy"],
)
def test_stagnation_triggers_restart(cost_function, separable):
    strategy, rng = CmaStrategy(np.ones(4), 0.5, 12, separable=separable), np.random.default_rng(0)
    for _ in range(300):
        run_generation(strategy, cost_function, 12, rng)
        if strategy.should_restart():
            break
    assert strategy.should_restart()
    assert np.isfinite(strategy.mean).all()


DIGEST_SCRIPT = """
import hashlib
import numpy as np
from brinkbot.algorithms.cma_strategy import CmaStrategy

for separable in (False, True):
    strategy, rng = CmaStrategy(np.ones(40), 0.5, 20, separable=separable), np.random.default_rng(0)
    for _ in range(500):
        seeds = rng.integers(2**64, size=20, dtype=np.uint64)
        strategy.update_distribution(seeds, rng.random(20) - abs(strategy.sample_points(seeds)).sum(axis=1))
    print(hashlib.sha256(b"".join(array.tobytes() for array in strategy.get_state_dict().values())).hexdigest())
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the environment variables name x86-64 features")
@pytest.mark.slow
def test_state_is_bit_identical_without_simd_and_fma(capsys):
    exec(DIGEST_SCRIPT, {})
    environment = {
        "OPENBLAS_CORETYPE": "Nehalem",
        "OPENBLAS_NUM_THREADS": "3",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX512F",
    }
    output = subprocess.check_output([sys.executable, "-c", DIGEST_SCRIPT], env=os.environ | environment, text=True)
    assert output == capsys.readouterr().out
