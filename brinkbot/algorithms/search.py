"""The mutable state of a search algorithm in one replicate, and the operations available to the algorithm."""

import contextlib
import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from brinkbot.algorithms.controller_factory import ControllerFactory
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.core.rng import create_rng_states, derive_seed


class Search:
    """The state of a `Method` in one replicate. Every attribute that the method sets is checkpointed.

    Attributes:
        seed: the replicate's seed.
        step: the number of completed calls of `tell`.
        robots: the robot indices, in adaptation.
        rng: a NumPy `Generator`, reseeded for each call of the method.
        kind: the controller type, a `ControllerKind`.
        task: the task's runtime, with properties such as the names of its `measures`.
        previous_task: the previous `task` in the first epoch or generation after the task or its settings change,
            and otherwise None.
        least_score: the minimum score for accepting a candidate. It is finite only in the criticality paper's tasks.
        final_scores: in `tables`, the mean validation score of each controller that `best` returned.
        final_measures: in `tables`, the same controllers' mean validation measures, with shape [controller, measure].

    Example:
        def begin(self, search):
            search.parents = search.create(range(20))

        def ask(self, search):
            return search.varied(search.parents[search.rng.integers(20, size=100)])
    """

    # The built-in attributes are slots, so `vars(search)` holds exactly the method's state.
    __slots__ = (
        "__dict__", "_factory", "_replicate_index", "_rng", "_scratch", "_seed_label",
        "final_measures", "final_scores", "least_score", "previous_task", "robots", "seed", "step", "task",
    )  # fmt: skip

    def __init__(
        self, factory: ControllerFactory, seed: int, replicate_index: int, robots: range, least_score: float, task: Any
    ) -> None:
        self.seed = seed
        self.step = 0
        self.robots = robots
        self.least_score = least_score
        self.task = task
        self.previous_task: Any = None
        self.final_scores = np.zeros(0)
        self.final_measures = np.zeros((0, 0))
        self._factory = factory
        self._replicate_index = replicate_index
        self._scratch: dict[Any, Any] = {}  # Working memory that all controllers of this search share
        self._seed_label = ""
        self._rng: np.random.Generator | None = None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"search has no attribute {name!r}; set it in the method's `begin`")

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None: ...

    @property
    def kind(self) -> ControllerKind:
        return self._factory.controller_type

    @property
    def variations(self) -> tuple[Variation, ...]:
        return self._factory.variations

    @property
    def rng(self) -> np.random.Generator:
        if self._rng is None:
            self._rng = np.random.default_rng(derive_seed(self.seed, self._seed_label, self.step))
        return self._rng

    def create(self, members: Sequence[int]) -> Controllers:
        """Return the initial controllers at indices `members`, which are random or come from the study's `start`.

        Args:
            members: the controllers' indices. An index always gives the same controller.
        """
        controllers = self._factory.create(self.seed, self._replicate_index, members)
        controllers.memory = self._scratch
        return controllers

    def varied(self, controllers: Controllers) -> Controllers:
        """Return copies of `controllers`, each varied by the study's `mechanism`.

        Args:
            controllers: the originals, which are not modified.
        """
        copies = controllers.copy()
        self.vary(copies, self.sample_rng_states(len(copies)))
        return copies

    def sample_rng_states(self, count: int) -> np.ndarray:
        """Draw `count` RNG states for `vary` from `rng`."""
        return self.rng.integers(2**63, size=(count, 1), dtype=np.uint64)

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        """Apply the study's variation operators to `controllers` in place, each with its row of `rng_states`."""
        if rng_states.shape != (len(controllers), 1):
            raise ValueError(f"rng_states has the shape {rng_states.shape}, expected {(len(controllers), 1)}")
        for variation in self.variations:
            variation.vary(controllers, rng_states)

    def create_offspring(
        self, controllers: Controllers, parents: np.ndarray, mates: np.ndarray, rng_states: np.ndarray
    ) -> Controllers:
        """Return a copy of each of `parents`, recombined with the corresponding element of `mates` if the two differ.

        `parents` and `mates` are indices into `controllers`.
        """
        if not len(parents) == len(mates) == len(rng_states):
            raise ValueError(
                f"parents, mates and rng_states have the lengths {len(parents)}, {len(mates)} and {len(rng_states)}, "
                "expected equal lengths"
            )
        if (max_index := max(parents.max(), mates.max())) >= len(controllers):
            raise ValueError(f"parents or mates contains the index {max_index}, expected less than {len(controllers)}")
        return controllers.with_arrays(self.kind.create_offspring(controllers, parents, mates, rng_states))

    def create_rng_states(self, seed_label: str, indices: Sequence[int]) -> np.ndarray:
        """Return an independent RNG state for each of `indices`, for compiled code."""
        return create_rng_states(self.seed, seed_label, indices)

    def concatenate(self, others: Sequence[Search]) -> Search:
        """Return one search of the robots of this search and of `others`. All state must have a row per robot."""
        merged = copy.copy(self)
        merged.robots = range(len(self.robots) * (1 + len(others)))
        merged._scratch = {}
        for name, value in vars(self).items():
            other_values = [getattr(other, name) for other in others]
            if isinstance(value, Controllers):
                setattr(merged, name, value.concatenate(other_values))
                getattr(merged, name).memory = merged._scratch
            else:
                setattr(merged, name, np.concatenate([value, *other_values]))
        return merged

    def split_into(self, searches: Sequence[Search]) -> None:
        """Copy the state of this result of `concatenate` back to the `searches` that it consists of."""
        for index, search in enumerate(searches):
            search.step = self.step
            for name, value in vars(self).items():
                row_count = len(value) // len(searches)
                setattr(search, name, value[np.arange(index * row_count, (index + 1) * row_count)])
                if isinstance(value, Controllers):
                    getattr(search, name).memory = search._scratch

    def seed_rngs(self, seed_label: str, *, include_global: bool) -> contextlib.AbstractContextManager:
        """Reseed `rng` from `seed_label` and `step`, and return the context in which to call the method.

        With `include_global`, the context also seeds `random` and `numpy.random`, which user code may draw from.
        """
        self._seed_label = seed_label
        self._rng = None
        if include_global:
            return seed_global_rngs(derive_seed(self.seed, seed_label, self.step))
        return contextlib.nullcontext()
