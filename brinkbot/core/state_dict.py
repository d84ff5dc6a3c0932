"""Conversion between a replicate's state and a flat dict of arrays, from which checkpoints are written.

A composite value implements two methods: `get_state_dict()` returns its arrays by name, and
`with_state_dict(state_dict)` returns an equivalent value that holds those arrays.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from brinkbot.core.errors import InputError

StateDict = dict[str, np.ndarray]


def flatten_state(values: Mapping[str, Any]) -> StateDict:
    """Return `values` as arrays. The arrays of a composite value get keys of the form "name.key"."""
    state_dict: StateDict = {}
    for name, value in values.items():
        if hasattr(value, "get_state_dict"):
            state_dict |= {f"{name}.{key}": array for key, array in value.get_state_dict().items()}
        elif isinstance(value, np.ndarray | np.generic | int | float) and np.asarray(value).dtype.kind in "biuf":
            state_dict[name] = np.asarray(value)
        else:
            raise InputError(
                f"{name} = {value!r:.60}: a method's state may hold only NumPy arrays, numbers and controllers"
            )
    return state_dict


def restore_state(templates: Mapping[str, Any], state_dict: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Invert `flatten_state`: return the values in `state_dict`, with the names and types of `templates`.

    Raise `KeyError` or `ValueError` if `state_dict` doesn't match `templates`.
    """
    values = {}
    for name, template in templates.items():
        if hasattr(template, "with_state_dict"):
            values[name] = template.with_state_dict(select_entries_by_prefix(state_dict, name))
        elif np.ndim(template) != state_dict[name].ndim:
            raise ValueError(f"{name} has {state_dict[name].ndim} dimensions, expected {np.ndim(template)}")
        else:
            values[name] = state_dict[name] if isinstance(template, np.ndarray) else state_dict[name].item()
    return values


def select_entries_by_prefix(state_dict: Mapping[str, np.ndarray], name: str) -> StateDict:
    """Return the entries of `state_dict` whose keys start with `name` and a dot, without that prefix."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): array for key, array in state_dict.items() if key.startswith(prefix)}
