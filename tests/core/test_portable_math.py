"""Tests of the portable elementary functions against exact decimal arithmetic and libm."""

import ast
import math
from decimal import Decimal, localcontext
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brinkbot.core import portable_math

FINITE = st.floats(allow_nan=False, allow_infinity=False)
LIBM_ERROR = 0.55  # In ulp: glibc's bound for sin, cos and atan2.
LIBM_FUNCTIONS = {
    *("exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "pow", "power", "cbrt", "hypot", "dist"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "rect", "polar", "phase", "angle", "erf", "gamma", "lgamma"),
    *("asin", "acos", "atan", "atan2", "arcsin", "arccos", "arctan", "arctan2", "geomspace", "logspace"),
}
ROOT = Path(__file__).parents[2] / "brinkbot"
RESULT_PACKAGES = ("_simd", "algorithms", "controllers", "core", "envs", "evaluation", "experiments", "robots")
EXEMPT_DIRECTORIES = (
    "envs/rendering",
    "robots/physics/bullet",
)  # The first only draws, and PyBullet itself calls libm.


def compute_exact_value(name, x):
    with localcontext(prec=60) as context:
        if name == "log1p":
            context.prec -= min(Decimal(x).adjusted(), 0)  # So that 1 + x keeps 60 digits of x.
            return (1 + Decimal(x)).ln()
        return Decimal(x).exp() if name == "exp" else Decimal(x).ln() / (Decimal(2).ln() if name == "log2" else 1)


def compute_ulp_error(actual, expected):
    return abs(Decimal(actual) - Decimal(expected)) / Decimal(math.ulp(float(expected)))


@pytest.mark.parametrize(
    ("name", "low", "high", "max_error"),
    [("exp", -750, 709.7, 1), ("log", 0, 1.7e308, 1), ("log2", 0, 1.7e308, 2), ("log1p", -1, 1.7e308, 2)],
)
@given(data=st.data())
def test_exponential_and_logarithms_are_within_their_error_bounds(name, low, high, max_error, data):
    uniform = np.random.default_rng(data.draw(st.integers(0, 2**32))).uniform(max(low, -3), 3, 10)
    for x in (data.draw(st.floats(low, high, exclude_min=True)), *uniform.tolist()):
        assert compute_ulp_error(getattr(portable_math, name)(x), compute_exact_value(name, x)) <= max_error


def test_sincos_is_within_one_ulp_even_near_its_zeros():
    rng = np.random.default_rng(0)
    right_angles = np.arange(-100, 100) * (math.pi / 2)
    for angle in np.concatenate([rng.uniform(-7, 7, 2000), rng.uniform(-1e6, 1e6, 2000), right_angles]).tolist():
        for actual, expected in zip(portable_math.sincos(angle), (math.sin(angle), math.cos(angle)), strict=True):
            assert compute_ulp_error(actual, expected) <= 1 + LIBM_ERROR


@given(FINITE)
def test_angle_reduction_equals_fmod(angle):
    assert portable_math._reduce_angle(angle) == math.fmod(angle, math.tau)


@given(FINITE)
def test_sincos_of_any_angle_is_a_unit_vector_within_the_precision_of_the_angle(angle):
    actual = portable_math.sincos(angle)
    assert math.hypot(*actual) == pytest.approx(1, abs=1e-15)
    assert actual == pytest.approx((math.sin(angle), math.cos(angle)), abs=math.ulp(max(abs(angle), 1)))


@given(FINITE, FINITE, st.integers(0, 2**32))
def test_atan2_is_within_two_ulp(y, x, seed):
    for vector in ((y, x), *np.random.default_rng(seed).normal(size=(50, 2)).tolist()):
        assert compute_ulp_error(portable_math.atan2(*vector), math.atan2(*vector)) <= 2 + LIBM_ERROR


def test_atan2_is_exact_on_axes_and_diagonals():
    for y in (-1.0, -0.0, 0.0, 1.0):
        for x in (-1.0, -0.0, 0.0, 1.0):
            assert portable_math.atan2(y, x).hex() == math.atan2(y, x).hex()


def test_log2_is_exact_for_powers_of_two():
    exponents = np.arange(-1074, 1024)
    np.testing.assert_array_equal(portable_math.log2_array(np.ldexp(1.0, exponents)), exponents)


@pytest.mark.parametrize("name", ["exp", "log", "log2", "log1p"])
def test_compiled_and_interpreted_functions_agree_and_follow_ieee_for_special_values(name):
    function = getattr(portable_math, name)
    compiled = numba.njit(lambda x: function(x))
    special = [0.0, -1.0, -800.0, 800.0, 5e-324, math.inf, -math.inf, math.nan]
    values = [*special, *np.random.default_rng(0).uniform(-2, 5, 1000).tolist()]
    actual = [compiled(x) for x in values]
    np.testing.assert_array_equal(actual, [function(x) for x in values])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, getattr(np, name)(values), rtol=1e-15)


def test_array_functions_agree_with_interpreted_scalar_functions():
    ys, xs = np.random.default_rng(0).uniform(-1, 7, (2, 1000))
    np.testing.assert_array_equal(portable_math.sincos_array(xs).T, [portable_math.sincos(x) for x in xs])
    np.testing.assert_array_equal(portable_math.log1p_array(xs), [portable_math.log1p(x) for x in xs])
    expected = [portable_math.atan2(y, x) for y, x in zip(ys, xs, strict=True)]
    np.testing.assert_array_equal(portable_math.atan2_array(ys, xs), expected)


def is_libm_call(node):
    match node:
        case ast.Attribute(value=ast.Name(id="math" | "cmath" | "np"), attr=name):
            return name in LIBM_FUNCTIONS
        case ast.BinOp(op=ast.Pow(), left=ast.Constant(value=float() as base)):
            return base != 2  # Integer powers of 2 are exact.
    return False


def test_modules_that_compute_results_call_no_transcendental_function_of_libm_or_numpy():
    calls = [
        f"{path.relative_to(ROOT)}:{node.lineno}: {ast.unparse(node)}"
        for package in RESULT_PACKAGES
        for path in (ROOT / package).rglob("*.py")
        if path.parent.relative_to(ROOT).as_posix() not in EXEMPT_DIRECTORIES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if is_libm_call(node)
    ]
    assert not calls, "expected the functions of brinkbot.core.portable_math"
