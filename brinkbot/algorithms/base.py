"""The ask-and-tell interface of search algorithms."""

from collections.abc import Mapping
from typing import Any, ClassVar

from brinkbot.algorithms.controller_factory import LazyInitialPopulation
from brinkbot.algorithms.search import Search
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.core.config import Config
from brinkbot.core.errors import InputError
from brinkbot.evaluation.evaluator import Evaluation

MAX_CONTROLLER_BYTES = 500_000_000  # For all controllers of one replicate


class Method(Config):
    """The base class of search algorithms. A subclass's fields are its settings, and can be grid axes.

    A method is immutable. Its state lives on the `Search`, which is checkpointed so that a study can resume. See
    docs/how-to/method.md.

    Example:
        class RandomWalk(brinkbot.Method):
            def begin(self, search):
                search.current = search.create(search.robots)

            def ask(self, search):
                return search.varied(search.current)

            def tell(self, search, candidates, evaluation):
                search.current = candidates

            def best(self, search):
                return search.current
    """

    varies: ClassVar[bool] = True  # True if the method calls `search.vary`, which enables the `mechanism` setting
    uses_cases: ClassVar[bool] = False  # True if the method needs per-episode scores in `Evaluation.cases`
    uses_communication: ClassVar[bool] = False  # True if the method reads the communication graph; enables `reach`
    # True if all state has a row per robot, and no row depends on another row or on `search.rng`. Replicates in
    # lockstep then share each call, unless the cell has user code.
    has_independent_robots: ClassVar[bool] = False
    # The checkpoint key of each `Search` attribute that isn't stored under its name. The keys are a file format.
    checkpoint_keys: ClassVar[dict[str, str]] = {}

    def begin(self, search: Search) -> None:
        """Initialize all state as attributes of `search`: NumPy arrays, numbers and `Controllers`.

        Args:
            search: the replicate's `Search`.
        """

    def ask(self, search: Search) -> Controllers | LazyInitialPopulation:
        """Return the next candidates of `search` to evaluate. Adaptation requires one candidate per robot.

        Args:
            search: the replicate's `Search`.
        """
        raise InputError(f"{type(self).__name__}: should have a method 'ask'")

    def tell(self, search: Search, candidates: Any, evaluation: Evaluation) -> Mapping[str, Any] | None:
        """Update `search` from `evaluation`. In adaptation, optionally return named arrays as columns of `scores`.

        Args:
            search: the replicate's `Search`.
            candidates: the controllers that `ask` returned.
            evaluation: the candidates' scores and measures.
        """
        raise InputError(f"{type(self).__name__}: should have a method 'tell'")

    def best(self, search: Search) -> Controllers:
        """Return from `search` each robot's champion in adaptation, or the candidates for validation in evolution.

        Args:
            search: the replicate's `Search`.
        """
        raise InputError(f"{type(self).__name__}: should have a method 'best'")

    def tables(self, search: Search, champion: int) -> dict[str, Any]:
        """Return additional result arrays of `search`, keyed by "table.column". Only evolution calls this method.

        Args:
            search: the replicate's `Search`.
            champion: the champion's index in the controllers that `best` returned.

        Example:
            def tables(self, search, champion):
                return {"finalists.score": search.final_scores}  # For results.table("finalists")
        """
        return {}

    def select_snapshot(self, search: Search, candidates: Controllers) -> Controllers:
        """Return the population that `snapshot_every` stores, after `tell` has received `candidates` for `search`."""
        return candidates

    def validate_compatibility(self, controller_type: ControllerKind, task: Any) -> None:
        """Raise `InputError` if the method doesn't support `controller_type` or `task`, the task of one phase."""

    def get_default_mechanism(self, controller_type: ControllerKind) -> str | None:
        """Return the default `mechanism` for `controller_type`, or None to use the experiment type's default."""
        return None

    @property
    def controllers_per_robot(self) -> int:
        """The approximate number of controllers that each robot keeps in memory, in adaptation."""
        return 1

    @property
    def stored_controller_count(self) -> int:
        """The approximate number of controllers in memory at a time, in evolution."""
        return 100

    def count_seed_groups(self, task: Any) -> int:
        """Return the number of groups, with consecutive seed ranges, into which each generation is split on `task`."""
        return 1

    def count_evaluations(self, generation_count: int) -> int:
        """Return the approximate number of candidates in the first `generation_count` generations."""
        return self.stored_controller_count * generation_count
