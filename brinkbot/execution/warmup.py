"""Compilation before a study starts, which fills the workers' cache and exposes errors in user code early."""

import contextlib
import functools

from brinkbot._cuda.device import Device
from brinkbot.core.errors import InputError
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.core.rng import create_rng_states
from brinkbot.evaluation.evaluator import compile_episode_batch
from brinkbot.execution.executors import JobExecutor
from brinkbot.experiments.cell import Cell
from brinkbot.experiments.cell_builder import create_cell
from brinkbot.storage.columns import validate_outcome_names


def precompile_cells(cells: list[Cell], executor: JobExecutor, device: Device | None) -> None:
    """Compile the code that `cells` need on `executor`. With several workers, task and policy compile in parallel."""
    for minimal_cell in _create_minimal_cells(cells):
        with contextlib.suppress(*executor.crash_errors):
            if executor.capacity > 2:
                futures = [
                    executor.submit(function, minimal_cell) for function in (_compile_task, _compile_controllers)
                ]
                for future in futures:
                    future.result()
            executor.submit(functools.partial(_run_smoke_test, device=device), minimal_cell).result()
    # A minimal cell ends before most changes, so the user-defined tasks of later phases are compiled here.
    changing_cells = {
        tuple(cell.sources.plugins): cell
        for cell in cells
        if cell.components.has_user_code and cell.components.phases[1:]
    }
    for cell in changing_cells.values():
        with contextlib.suppress(*executor.crash_errors):
            executor.submit(_compile_later_phases, cell).result()


def _compile_later_phases(cell: Cell) -> None:
    for task in {phase.task.name: phase.task for phase in cell.components.phases[1:]}.values():
        with contextlib.closing(task.model_copy(update=task.warmup_settings).create_runtime()) as runtime:
            compile_episode_batch(runtime)


def _create_minimal_cells(cells: list[Cell]) -> list[Cell]:
    """Return one cell of minimal size for each distinct combination of compiled components in `cells`."""
    minimal_cells = {}
    for cell in cells:
        names = [cell.settings.get(name) for name in ("task", "controller", "method", "mechanism", "robot_model")]
        signature = (*names, *cell.sources.plugins)
        if signature not in minimal_cells and (cell.components.has_user_code or not cell.sources.plugins):
            configs = (
                cell.experiment,
                cell.components.task,
                cell.components.controller_factory.controller_type,
                cell.components.method,
                cell.components.sampler.config,
            )
            minimal_settings = {name: value for config in configs for name, value in config.warmup_settings.items()}
            with contextlib.suppress(InputError):  # Some cells are invalid at the minimal size.
                minimal_cells[signature] = create_cell(cell.settings | minimal_settings, cell.sources, cell.labels)
    return list(minimal_cells.values())


def _compile_task(cell: Cell) -> None:
    with contextlib.suppress(Exception), contextlib.closing(cell.components.task.create_runtime()) as runtime:
        compile_episode_batch(runtime)


def _compile_controllers(cell: Cell) -> None:
    with contextlib.suppress(Exception), seed_global_rngs(0):
        controllers = cell.components.controller_factory.create(0, 0, [0])
        for variation in cell.components.controller_factory.variations:
            variation.vary(controllers, create_rng_states(0, "", [0]))
        cell.evaluation_mode.compile_controllers(controllers, cell.components.task.episode_count)


def _run_smoke_test(cell: Cell, device: Device | None) -> None:
    """Run replicate 0 of `cell` on `device`. Raise `InputError` if user code or a column name is invalid."""
    try:
        with contextlib.closing(cell.create_replicate(0, device)) as run:
            while not run.finished:
                cell.experiment.advance_replicates([run], lambda: False)
            run.get_state_dict()
            validate_outcome_names(cell, run.get_outcome())
    except InputError:
        raise
    except Exception:  # Any other error fails the replicates too, and is reported then.
        return
