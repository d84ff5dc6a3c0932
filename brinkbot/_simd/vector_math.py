"""Elementary functions on vectors of finite float32 values, by polynomial approximation to about single precision."""

import math

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot._simd.vectors import Vector, reinterpret, to_floats, where
from brinkbot.core.portable_math import LN2, evaluate_polynomial

# Taylor series of eight coefficients each, in ascending powers
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(8))
_SIN_COEFFICIENTS = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(8))
_ATANH_COEFFICIENTS = tuple(1 / (2 * term + 1) for term in range(8))
# The odd and the even terms of the Padé approximant of exp(2x), whose ratio is tanh(x).
_TANH_NUMERATOR, _TANH_DENOMINATOR = (
    tuple(2**power * math.comb(15, power) / math.perm(30, power) for power in range(first, 16, 2)) for first in (1, 0)
)
_ROUNDING_BIAS = 1.5 * 2**23  # Adding it to a float32 leaves the nearest integer in the low mantissa bits.
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.uint32))
# For Cody-Waite range reduction: an integer multiple of the first part is exact.
_LN2_PARTS = 0.6875, LN2 - 0.6875
_PI_PARTS = 3.140625, math.pi - 3.140625


@jit_inline
def exp(x: Vector) -> Vector:
    """Return the exponential of `x`, with `x` clamped to [−80, 80]."""
    clamped = min(max(x, -80.0), 80.0)
    rounded = clamped * (1 / LN2) + _ROUNDING_BIAS
    exponent = rounded - _ROUNDING_BIAS
    remainder = clamped - exponent * _LN2_PARTS[0] - exponent * _LN2_PARTS[1]
    return evaluate_polynomial(_EXP_COEFFICIENTS, remainder) * reinterpret((reinterpret(rounded) + 127) << 23)


@jit_inline
def log(x: Vector) -> Vector:
    """Return the natural logarithm of `x`, or 0 in lanes where `x` isn't positive."""
    bits = reinterpret(max(x, 1e-37)) - _SQRT_HALF_BITS
    mantissa = reinterpret((bits & 0x007FFFFF) + _SQRT_HALF_BITS)  # In [1/√2, √2)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    log_mantissa = 2.0 * ratio * evaluate_polynomial(_ATANH_COEFFICIENTS, ratio * ratio)
    return where(x > 0.0, to_floats(bits & 0xFF800000) * (LN2 / 2**23) + log_mantissa, 0.0)


@jit_inline
def sin(x: Vector) -> Vector:
    """Return the sine of `x`, in radians."""
    return _compute_shifted_sine(x, 0.0)


@jit_inline
def cos(x: Vector) -> Vector:
    """Return the cosine of `x`, in radians."""
    return _compute_shifted_sine(x, 0.5)


@jit_inline
def _compute_shifted_sine(x: Vector, phase: float) -> Vector:
    """Return sin(`x` + `phase` × π)."""
    rounded = x * (1 / math.pi) + phase + _ROUNDING_BIAS
    half_periods = rounded - _ROUNDING_BIAS - phase
    remainder = x - half_periods * _PI_PARTS[0] - half_periods * _PI_PARTS[1]
    return reinterpret(
        reinterpret(remainder * evaluate_polynomial(_SIN_COEFFICIENTS, remainder * remainder))
        ^ (reinterpret(rounded) << 31)
    )


@jit_inline
def tanh(x: Vector) -> Vector:
    """Return the hyperbolic tangent of `x`."""
    # Adding and subtracting 2**-4 flushes tiny values to 0, since arithmetic on subnormal numbers is slow.
    clamped = min(max(x, -9.0), 9.0) + 2.0**-4 - 2.0**-4
    square = max(clamped * clamped, 2.0**-25)  # Smaller squares round away, and have subnormal powers.
    ratio = clamped * evaluate_polynomial(_TANH_NUMERATOR, square) / evaluate_polynomial(_TANH_DENOMINATOR, square)
    return min(max(ratio, -1.0), 1.0)
