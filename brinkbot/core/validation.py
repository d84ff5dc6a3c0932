"""Validation of user input, with error messages that name the setting, its value and the accepted values."""

import numbers
import reprlib
import traceback
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from brinkbot.core.errors import InputError, format_suggestion, is_user_file

_TRUNCATING_REPR = reprlib.Repr(maxstring=80)


def require_choice(choices: Iterable[str]) -> BeforeValidator:
    """Return a validator that accepts one of `choices`, ignoring case."""

    def validate_choice(value: object) -> str:
        name = str(value).strip().lower()
        if name not in choices:
            raise ValueError(f"unknown value; {format_suggestion(value, choices)}")
        return name

    # The settings reference lists a validator's docstring as its accepted values.
    validate_choice.__doc__ = ", ".join(f"`{name}`" for name in choices)
    return BeforeValidator(validate_choice)


def require_range(low: float, high: float, *, is_integer: bool = False) -> BeforeValidator:
    """Return a validator that accepts a number in [`low`, `high`]. With `is_integer`, only integral numbers pass."""

    def validate_number(value: object) -> float:
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            number: Any = value
            if low <= number <= high and not (is_integer and number % 1):
                return int(number) if is_integer else float(number)
        raise ValueError(f"should be {'an integer' if is_integer else 'a number'} from {low:,} to {high:,}")

    validate_number.__doc__ = f"{low:,.15g} to {high if is_integer else float(high):,}".removesuffix(".0")
    return BeforeValidator(validate_number)


def require_integer(low: int, high: int) -> BeforeValidator:
    """Return a validator that accepts an integer in [`low`, `high`], or an integral float such as `1e3`."""
    return require_range(low, high, is_integer=True)


Fraction = Annotated[float, require_range(0, 1)]
Seed = Annotated[int, require_integer(0, 2**63 - 1)]


class FrozenModel(BaseModel):
    """An immutable pydantic model that rejects unknown field names."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _validate_field_names(cls, raw_fields: object) -> object:
        if isinstance(raw_fields, Mapping):
            for name in raw_fields:
                if name not in cls.model_fields:
                    choices = [choice for choice, field in cls.model_fields.items() if field.repr]
                    raise ValueError(f"{name!r} is not a setting; {format_suggestion(name, choices)}")
        return raw_fields


def validate_model[Model: BaseModel](model: type[Model], raw_fields: Mapping[str, Any]) -> Model:
    """Create an instance of `model` from `raw_fields`, or raise `InputError` for the first validation error."""
    try:
        return model.model_validate(raw_fields)
    except ValidationError as error:
        first_error = error.errors()[0]
    message = first_error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    field_path = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in first_error["loc"])[1:]
    if first_error["type"] == "missing":
        raise InputError(f"{field_path} is missing")
    if isinstance(first_error["input"], Mapping):
        raise InputError(f"{field_path}: {message}" if field_path else message)
    raise InputError(f"{field_path} = {_TRUNCATING_REPR.repr(first_error['input'])}: {message}")


def to_float_array(values: ArrayLike, parameter_name: str) -> np.ndarray:
    """Return a C-contiguous float64 copy of `values`, or raise an `InputError` that names `parameter_name`."""
    try:
        return np.array(values, np.float64, order="C")
    except TypeError, ValueError:
        if isinstance(values, tuple) and len(values) > 1 and isinstance(values[-1], dict):
            raise InputError(
                f"{_get_caller_location()}: {parameter_name} is the tuple that reset() or step() returned; pass its "
                "first item, as in `observation, info = env.reset()`"
            ) from None
        raise InputError(f"{parameter_name} = {_TRUNCATING_REPR.repr(values)}: should be an array of numbers") from None


def _get_caller_location() -> str:
    """Return the file and line of the innermost stack frame in user code, or else of the outermost frame."""
    frames = traceback.extract_stack()
    caller = next((frame for frame in reversed(frames) if is_user_file(frame.filename)), frames[0])
    return f"{caller.filename}, line {caller.lineno}"


def to_bitmask(values: ArrayLike, bit_count: int, parameter_name: str) -> int:
    """Pack `values`, `bit_count` zeros and ones, into an integer, lowest bit first. Errors name `parameter_name`."""
    array = values if isinstance(values, np.ndarray) else to_float_array(values, parameter_name)
    bits = array.tolist()
    if array.shape != (bit_count,) or bits.count(0) + bits.count(1) != bit_count:
        raise InputError(f"{parameter_name} = {_TRUNCATING_REPR.repr(bits)}: should be {bit_count} values, each 0 or 1")
    return sum(1 << index for index, bit in enumerate(bits) if bit)
