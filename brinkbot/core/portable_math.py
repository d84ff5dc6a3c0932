"""Elementary functions on float64 that return the same bits on every CPU.

libm and NumPy select an implementation by the CPU's features (FMA, AVX2, AVX-512), and the variants round differently.
This module uses only operations whose results IEEE 754 specifies exactly. The scalar functions run both compiled and
interpreted. The `*_array` functions are called from Python, and take one-dimensional arrays.
"""

import math

import numpy as np

from brinkbot._jit.decorators import jit_allocating, jit_inline
from brinkbot._simd.vectors import Vector

LN2 = 0.6931471805599453
# Cody-Waite splits: all parts but the last have at most 33 significant bits, so their products with integers of up to
# 20 bits are exact.
_LN2_PARTS = (0.6931471806019545, -4.2009150726810846e-11)
_HALF_PI_PARTS = (1.5707963267341256, 6.077100509014471e-11, -2.508278806334166e-20)
_MAX_REDUCIBLE_ANGLE = 1e6
_ROUNDING_OFFSET = 1.5 * 2**52  # Adding it rounds a float to the nearest integer, which is then in the low bits.
_MIN_NORMAL = 2.2250738585072014e-308
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ATAN_OF_EIGHTHS = np.array(
    [
        0.0,
        0.12435499454676144,
        0.24497866312686414,
        0.35877067027057225,
        0.4636476090008061,
        0.5585993153435624,
        0.6435011087932844,
        0.7188299996216245,
        0.7853981633974483,
    ]
)

# Taylor coefficients in ascending order, without the leading terms that the functions add separately.
_EXP_LOW_ORDER = tuple(1 / math.factorial(power) for power in range(2, 10))
_EXP_HIGH_ORDER = tuple(1 / math.factorial(power) for power in range(10, 18))
_TWICE_ATANH = tuple(2 / (2 * term + 1) for term in range(3, 11))
_SIN = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(1, 9))
_COS = tuple((-1) ** term / math.factorial(2 * term) for term in range(2, 10))
_ATAN = tuple((-1) ** term / (2 * term + 1) for term in range(1, 9))


@jit_inline
def evaluate_polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    """Evaluate eight `coefficients`, in ascending order, at a scalar or vector `x` by Estrin's scheme."""
    a, b, c, d, e, f, g, h = coefficients
    square = x * x
    return (a + b * x + square * (c + d * x)) + square * square * (e + f * x + square * (g + h * x))


@jit_inline
def exp(x: float) -> float:
    """Return e to the power of `x`, within 1 ulp."""
    if not -746.0 < x < 710.0:
        return 0.0 if x < 0 else x * math.inf
    shifted = x * (1 / LN2) + _ROUNDING_OFFSET
    exponent = shifted - _ROUNDING_OFFSET
    high, low = x - exponent * _LN2_PARTS[0], exponent * _LN2_PARTS[1]
    reduced = high - low
    square = reduced * reduced
    fourth = square * square
    series = evaluate_polynomial(_EXP_LOW_ORDER, reduced)
    series += fourth * fourth * evaluate_polynomial(_EXP_HIGH_ORDER, reduced)
    half_exponent = int(exponent) >> 1  # 2**exponent itself may be outside the range of normal floats.
    first_scale = np.int64(half_exponent + 1023 << 52).view(np.float64)
    second_scale = np.int64(int(exponent) - half_exponent + 1023 << 52).view(np.float64)
    return float((1 + (high + (square * series - low))) * first_scale * second_scale)


@jit_inline
def _decompose_log(x: float) -> tuple[float, float, float]:
    """Return `(exponent, fraction, correction)` such that log(`x`) = exponent × log(2) + fraction - correction."""
    exponent_offset = 0
    if not _MIN_NORMAL <= x < math.inf:
        if not 0 < x < math.inf:
            return 0.0, -math.inf if x == 0 else math.nan if x < 0 else x, 0.0
        x, exponent_offset = x * 2.0**54, 54
    bits = np.float64(x).view(np.int64)
    exponent = bits - _SQRT_HALF_BITS >> 52
    fraction = float(np.int64(bits - (exponent << 52)).view(np.float64)) - 1  # The mantissa is in [√½, √2).
    ratio = fraction / (2 + fraction)  # log(1 + fraction) = 2 atanh(ratio)
    square, half_square = ratio * ratio, 0.5 * fraction * fraction
    series = square * (2 / 3 + square * 0.4) + square * square * square * evaluate_polynomial(_TWICE_ATANH, square)
    return float(exponent - exponent_offset), fraction, half_square - ratio * (half_square + series)


@jit_inline
def log(x: float) -> float:
    """Return the natural logarithm of `x`, within 1 ulp."""
    exponent, fraction, correction = _decompose_log(x)
    return exponent * _LN2_PARTS[0] + (fraction - (correction - exponent * _LN2_PARTS[1]))


@jit_inline
def log2(x: float) -> float:
    """Return the binary logarithm of `x`, within 2 ulp. The result is exact for powers of two."""
    exponent, fraction, correction = _decompose_log(x)
    return exponent + (fraction - correction) / LN2


@jit_inline
def log1p(x: float) -> float:
    """Return log(1 + `x`), within 2 ulp even for tiny `x`."""
    total = 1.0 + x
    return log(total) + ((x - (total - 1)) / total if 0 < total < math.inf else 0.0)


@jit_inline
def _reduce_angle(angle: float) -> float:
    """Return fmod(`angle`, 2π) by binary long division, which is exact. A GPU's own fmod isn't."""
    remainder, multiple = float(abs(angle)), math.tau
    if remainder == math.inf:
        return math.nan
    while 2 * multiple <= remainder:
        multiple *= 2
    while multiple >= math.tau:
        if remainder >= multiple:
            remainder -= multiple
        multiple *= 0.5
    return remainder if angle > 0 else -remainder


@jit_inline
def sincos(angle: float) -> tuple[float, float]:
    """Return the sine and cosine of `angle` in radians. The error is at most 1 ulp, or 1 ulp of `angle` beyond ±1e6."""
    return sincos_bounded(_reduce_angle(angle) if abs(angle) > _MAX_REDUCIBLE_ANGLE else angle)


@jit_inline
def sincos_bounded(angle: float) -> tuple[float, float]:
    """Return `sincos` of an `angle` within ±1e6. It has no loop, so that its callers' loops can be vectorised."""
    shifted = angle * (2 / math.pi) + _ROUNDING_OFFSET
    quadrant, quadrant_bits = shifted - _ROUNDING_OFFSET, np.float64(shifted).view(np.int64)
    high, middle = angle - quadrant * _HALF_PI_PARTS[0], quadrant * _HALF_PI_PARTS[1]
    partial, low = high - middle, quadrant * _HALF_PI_PARTS[2]
    reduced = partial - low
    residual = (high - partial - middle) + (partial - reduced - low)  # The rounding errors of both subtractions
    square = reduced * reduced
    leading_cos = 1 - 0.5 * square
    sin = reduced + (reduced * square * evaluate_polynomial(_SIN, square) + residual * leading_cos)
    cos_series = square * square * evaluate_polynomial(_COS, square) - residual * sin
    cos = leading_cos + (1 - leading_cos - 0.5 * square + cos_series)
    if quadrant_bits & 1:
        sin, cos = cos, -sin
    return (-sin, -cos) if quadrant_bits & 2 else (sin, cos)


@jit_inline
def atan2(y: float, x: float) -> float:
    """Return the angle of the finite vector (`x`, `y`) in [-π, π], within 2 ulp."""
    is_steep = abs(y) > abs(x)
    numerator, denominator = (abs(x), abs(y)) if is_steep else (abs(y), abs(x))
    slope = numerator / denominator if denominator != 0 else numerator
    index = int(8 * slope) if slope <= 1 else 0
    reduced = (slope - index / 8) / (1 + slope * (index / 8))
    square = reduced * reduced
    angle = float(_ATAN_OF_EIGHTHS[index]) + (reduced + reduced * square * evaluate_polynomial(_ATAN, square))
    if is_steep:
        angle = math.pi / 2 - math.copysign(angle, x)
    elif math.copysign(1.0, x) < 0:
        angle = math.pi - angle
    return math.copysign(angle, y)


@jit_allocating
def log2_array(values: np.ndarray) -> np.ndarray:
    """Apply `log2` to each element of `values`."""
    result = np.empty(len(values))
    for index in range(len(values)):
        result[index] = log2(values[index])
    return result


@jit_allocating
def log1p_array(values: np.ndarray) -> np.ndarray:
    """Apply `log1p` to each element of `values`."""
    result = np.empty(len(values))
    for index in range(len(values)):
        result[index] = log1p(values[index])
    return result


@jit_allocating
def sincos_array(angles: np.ndarray) -> np.ndarray:
    """Return the sines and cosines of `angles` in radians, with shape [2, angle]."""
    result = np.empty((2, len(angles)))
    for index in range(len(angles)):
        result[0, index], result[1, index] = sincos(angles[index])
    return result


@jit_allocating
def atan2_array(ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Apply `atan2` to each pair of elements of `ys` and `xs`."""
    result = np.empty(len(ys))
    for index in range(len(ys)):
        result[index] = atan2(ys[index], xs[index])
    return result
