"""Mathematical functions on terms. They are traced from the compiled code, so an export reproduces its rounding."""

import inspect
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from brinkbot._simd import vector_math
from brinkbot.controllers.export.terms import Function, Term, Type, reinterpret, to_floats, to_single, where
from brinkbot.core import rng

minimum = Function("min32", lambda a, b: where(b < a, b, a))
maximum = Function("max32", lambda a, b: where(b > a, b, a))
absolute = Function("abs32", lambda x: where(x < 0.0, 0.0 - x, x))
_clip = Function("clip32", lambda x, low, high: where(x < low, low, where(x > high, high, x)))

_VECTOR_OPERATIONS = {
    "min": minimum,
    "max": maximum,
    "abs": absolute,
    "where": where,
    "to_floats": to_floats,
    "reinterpret": reinterpret,
}


def clamp(value: Term, limit: float) -> Term:
    """Return `value` clipped to ±`limit`."""
    return _clip(value, -limit, limit)


def on_terms(module: ModuleType, **replacements: Any) -> SimpleNamespace:
    """Return copies of the functions of `module` that take terms instead of vectors, with `replacements` as globals."""
    namespace = dict(vars(module))
    for name, value in vars(module).items():
        if inspect.isfunction(value) and value.__module__ == module.__name__:
            namespace[name] = FunctionType(value.__code__, namespace)
    namespace |= _VECTOR_OPERATIONS | replacements
    return SimpleNamespace(**namespace)


def _compute_square_root(x: Term) -> Term:
    """Return the correctly rounded square root of the positive real `x`, by Heron's method in double precision."""
    root = reinterpret((reinterpret(to_single(x)) >> 1) + 0x1FBD1DF5)  # Halving the exponent is accurate to 5%.
    for _ in range(4):
        root = (root + x / root) * 0.5
    return to_single(root)


sqrt = Function("sqrt32", _compute_square_root, Type.DOUBLE)
ELEMENTARY = {
    name: Function(f"{name}32", getattr(on_terms(vector_math), name)) for name in ("exp", "log", "sin", "cos", "tanh")
}
tanh = ELEMENTARY["tanh"]
random_word = Function("random_word", rng.hash_counters, Type.WORD)
