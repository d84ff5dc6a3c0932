"""Adaptation epochs of several replicates in one batch of arenas, which shares Python's cost per epoch among them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.envs.base import SharedWorld, TaskRuntime
from brinkbot.evaluation.cuda import create_evaluator
from brinkbot.evaluation.modes import derive_controller_seed

Runner = Any  # An `AdaptationRunner`, whose module imports this one


def run_epochs_in_lockstep(runners: Sequence[Runner], should_pause: Callable[[], bool]) -> None:
    """Advance `runners`, which are at the same epoch, to their `lockstep_stop_epoch` or until `should_pause()`."""
    stop_epoch, seeds = runners[0].lockstep_stop_epoch, [runner.seed for runner in runners]
    with _share_simulation(runners) as runtime, _merge_independent_robots(runners) as groups:
        evaluator = create_evaluator(runners[0].device, runtime)
        while True:
            batches = [group.begin_epoch() for group in groups]
            candidates = batches[0].concatenate(batches[1:]) if batches[1:] else batches[0]
            episodes = cast(SharedWorld, runtime.world).create_next_epoch(seeds[0])
            controller_seeds = [derive_controller_seed(seed, groups[0].epoch) for seed in seeds]
            table = evaluator.evaluate_swarm(candidates, episodes, controller_seeds)
            for index, (group, batch) in enumerate(zip(groups, batches, strict=True)):
                rows = slice(index * len(batch), (index + 1) * len(batch))
                evaluated = _view_rows(candidates, rows, batch) if batches[1:] else candidates
                evaluation = evaluator.to_evaluation(table[rows])
                if group.components.method.uses_cases:
                    evaluation = evaluation._replace(cases=table[rows, :1].repeat(len(batch), axis=1))
                group.end_epoch(evaluated, evaluation)
            if groups[0].epoch == stop_epoch or should_pause():
                break


def _view_rows(controllers: Controllers, rows: slice, template: Controllers) -> Controllers:
    """Return a view of `rows` of `controllers` that shares the scratch buffers of `template`."""
    notes = {name: note[rows] for name, note in controllers.notes.items()}
    return template.with_arrays(select_rows(controllers.arrays, rows), notes)


@contextlib.contextmanager
def _share_simulation(runners: Sequence[Runner]) -> Iterator[TaskRuntime]:
    """Move the arenas of `runners` into one simulation and yield its runtime. Move them back on exit."""
    runtime, views = runners[0].phase.task.create_batched_runtime(len(runners), is_concurrent=bool(runners[0].device))
    originals = [runner.search.task for runner in runners]
    for runner, view, original in zip(runners, views, originals, strict=True):
        view.persistent_state.inherit_state(original.persistent_state, runner.seed)
        runner.search.task, runner.search.previous_task = view, None
    yield runtime
    for runner, view, original in zip(runners, views, originals, strict=True):
        original.persistent_state.inherit_state(view.persistent_state, runner.seed)
        runner.search.task = original


@contextlib.contextmanager
def _merge_independent_robots(runners: Sequence[Runner]) -> Iterator[Sequence[Runner]]:
    """Yield one runner for the robots of all `runners` if their method allows it, and otherwise `runners`."""
    components = runners[0].components
    if components.has_user_code or not components.method.has_independent_robots:
        yield runners
        return
    merged = runners[0].merge_replicates(runners[1:])
    yield [merged]
    merged.split_replicates(runners)
