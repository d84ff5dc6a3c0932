"""Recreation of the controllers on a champion's line of descent, from the result tables `ancestry` and `births`."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from brinkbot.algorithms.lineage import COPY, MISSING, VARY_OFFSPRING
from brinkbot.algorithms.search import Search
from brinkbot.controllers.batch import Controllers
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.experiments.cell import Cell


class LineOfDescent(NamedTuple):
    """The stored columns of a champion's ancestors, oldest first and ending with the champion."""

    generations: list[int]
    candidates: list[int]
    mate_ids: list[int]
    scores: list[float]
    operators: list[int]
    rng_states: list[int]


def recreate_ancestors(
    cell: Cell, replicate: int, line: LineOfDescent, positions: range, is_champion: Callable[[str], bool]
) -> dict[int, Controllers] | None:
    """Return the ancestor at each of `positions` in `line`, which belongs to `replicate` of `cell`.

    Replaying the mutations needs no evaluation. It can't reproduce crossover, or a user-defined operator that draws
    from a global RNG, so then the search is repeated. Return None unless the last ancestor's JSON passes `is_champion`.
    """
    has_founder = line.generations[0] == 0 and line.candidates[0] != MISSING
    is_replayable = has_founder and set(line.mate_ids) == {MISSING}
    for iterate_ancestors in (_replay_mutations, _repeat_search) if is_replayable else (_repeat_search,):
        ancestors, is_reproduced = {}, False
        with seed_global_rngs(0):
            for position, ancestor in iterate_ancestors(cell, replicate, line):
                if position in positions:
                    ancestors[position] = ancestor
                is_reproduced = position == len(line.generations) - 1 and is_champion(ancestor.to_json(0))
        if is_reproduced:
            return ancestors
    return None


def create_search(cell: Cell, replicate: int) -> Search:
    """Return a `Search` without a task, which creates and varies the controllers of `replicate` of `cell`."""
    return Search(cell.components.controller_factory, cell.seed(replicate), replicate, range(0), -math.inf, None)


def _replay_mutations(cell: Cell, replicate: int, line: LineOfDescent) -> Iterator[tuple[int, Controllers]]:
    """Yield each position in `line` and its controller, by applying the stored operators to the founder."""
    search = create_search(cell, replicate)
    ancestor = search.create(line.candidates[:1])
    yield 0, ancestor
    parents = np.zeros(1, np.int64)
    for position, operator in enumerate(line.operators[1:], 1):
        if operator != COPY:
            rng_states = np.array([[line.rng_states[position]]]).astype(np.uint64)
            if operator == VARY_OFFSPRING:
                ancestor = search.create_offspring(ancestor, parents, parents, rng_states)
            else:
                ancestor = ancestor.copy()
            search.vary(ancestor, rng_states)
        yield position, ancestor


def _repeat_search(cell: Cell, replicate: int, line: LineOfDescent) -> Iterator[tuple[int, Controllers]]:
    """Yield each position in `line` that has a candidate index and its controller, by running `replicate` again.

    Stop at the first ancestor whose score differs from the stored one, as it may under other rules or library versions.
    """
    runner: Any = cell.create_replicate(replicate)
    with contextlib.closing(runner):
        for position, (generation, candidate) in enumerate(zip(line.generations, line.candidates, strict=True)):
            while runner.search.step <= generation:
                candidates, scores = runner.run_generation()
            if candidate == MISSING:
                continue
            if candidate >= len(scores) or scores[candidate] != line.scores[position]:
                return
            yield position, candidates[candidate] if generation else runner.search.create([candidate])
