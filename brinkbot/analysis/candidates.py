"""Validation of user-supplied candidates, and their conversion to the batches that compiled code runs."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers, select_rows, stack_rows
from brinkbot.controllers.controller import Controller
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.experiments.cell import Cell


def to_controller_batches(cell: Cell, candidates: Any) -> list[Controllers]:
    """Convert `candidates` to batches for `cell`, in order, with one controller type per batch.

    `candidates` may be rows of parameters, a `Controller`, an iterable of controllers, or a `Controllers` batch.
    """
    if isinstance(candidates, Controllers):
        first_controller = candidates.kind.controller_class(candidates.kind, select_rows(candidates.arrays, 0))
        _resolve_controller_type(cell, first_controller)  # For its validation
        # `candidates[:]` itself would share working memory with the original.
        return [_validate_batch(Controllers(candidates.kind, candidates[:].arrays))]
    candidates = [candidates] if isinstance(candidates, Controller) else to_sequence(candidates)
    if not contains_controller(candidates):
        return [create_batch_from_parameters(cell.components.controller_factory.controller_type, candidates)]
    for index, candidate in enumerate(candidates):
        if not isinstance(candidate, Controller):
            raise InputError(f"candidate {index} = {candidate!r:.60}: should be a controller, like other candidates")
    return [_stack_controllers(cell, list(group)) for _, group in itertools.groupby(candidates, _get_batch_key)]


def to_sequence(values: Any) -> Any:
    """Return `values` as a NumPy array if it is array-like, or as a list if it is an object array or other iterable.

    Iteration alone would yield a DataFrame's column labels, and two-dimensional rows of an `np.matrix`.
    """
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        return array.tolist() if array.dtype == object else array
    return list(values) if isinstance(values, Iterable) else values


def contains_controller(values: Any) -> bool:
    """Return whether `values`, a result of `to_sequence`, has a `Controller` among its elements."""
    return isinstance(values, list) and any(isinstance(value, Controller) for value in values)


def create_batch_from_parameters(controller_type: ControllerKind, rows: Any) -> Controllers:
    """Return a controller of `controller_type` for each vector in `rows`. Raise `InputError` for an invalid row."""
    size = controller_type.size
    try:
        rows = [np.asarray(row, float) for row in rows]
    except TypeError, ValueError:
        raise InputError(f"candidates = {rows!r:.60}: should be rows of {size} numbers, or controllers") from None
    for index, row in enumerate(rows):
        if row.shape != (size,):
            hint = "; give a single row as [row]" if row.ndim == 0 else ""
            raise InputError(f"candidate {index} has the shape {row.shape}: should be a row of {size} numbers{hint}")
    parameters = np.reshape(rows, (len(rows), size))
    is_finite = abs(parameters) <= np.finfo(np.float32).max  # Controllers store them as float32.
    if not is_finite.all():
        index, column = np.argwhere(~is_finite)[0]
        raise InputError(f"candidate {index} has {parameters[index, column]} as parameter {column}: should be finite")
    return _validate_batch(controller_type.with_parameters(parameters))


def _get_batch_key(controller: Controller) -> tuple[Any, ...]:
    """Return a key that is equal for all controllers that can share a batch with `controller`."""
    controller_type = controller.kind
    model_class: Any = type(controller_type)
    return (
        model_class,
        _create_field_getter(model_class)(controller_type),
        _create_field_getter(Channels)(controller_type.channels),
        controller_type.sources.plugins,
    )


@functools.lru_cache(maxsize=16)
def _create_field_getter(model_class: Any) -> Callable[[Any], Any]:
    """Return a getter of `model_class`'s plain fields. Comparing pydantic models is slower than a short evaluation."""
    return operator.attrgetter(*model_class.model_fields.keys() - {"channels", "sources"})


def _stack_controllers(cell: Cell, controllers: list[Controller]) -> Controllers:
    controller_type = _resolve_controller_type(cell, controllers[0])
    arrays = stack_rows([controller.get_initial_arrays() for controller in controllers])
    return _validate_batch(Controllers(controller_type, arrays))


def _resolve_controller_type(cell: Cell, controller: Controller) -> ControllerKind:
    """Return `controller`'s type, with the settings of `cell` that a saved controller omits, such as `flip_rate`."""
    try:
        return controller.resolve_type(
            cell.non_default_settings, cell.components.task.channels, controller.kind.sources
        )[0]
    except InputError as error:
        raise InputError(f"the controller {error}") from None


def _validate_batch(controllers: Controllers) -> Controllers:
    """Return `controllers`, or raise `InputError` if their arrays are invalid for their type."""
    try:
        controllers.kind.validate_batch(controllers.arrays, controllers.arrays)
    except ValueError as error:
        raise InputError(f"a candidate is not {controllers.kind.display_name}: {error}") from None
    return controllers
