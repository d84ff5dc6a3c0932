"""CMA-ES (Hansen and Ostermeier, 2001) on a controller's vector of parameters."""

from typing import Annotated, Any, ClassVar

import numpy as np

from brinkbot.algorithms.base import MAX_CONTROLLER_BYTES, Method
from brinkbot.algorithms.cma_strategy import CmaStrategy
from brinkbot.algorithms.search import Search
from brinkbot.controllers.base import ControllerKind
from brinkbot.controllers.batch import Controllers
from brinkbot.core.errors import InputError
from brinkbot.core.validation import require_integer, require_range
from brinkbot.evaluation.evaluator import Evaluation

_MAX_FULL_DIMENSION = 100  # Factorising a full covariance matrix takes cubic time in the parameter count.
_MAX_PARAMETER = 1e6  # A parameter can drift without bound once the score no longer depends on it.
# A bound on peak memory, as a multiple of a checkpoint's size. Besides the live arrays there are float64 samples, the
# previous and the new serialised state, and the buffers of Arrow and Parquet.
_PEAK_MEMORY_FACTOR = 14
_STATE_VECTOR_COUNT = 5  # The float64 vectors of a separable `CmaStrategy`


class CmaEs(Method):
    """CMA-ES that starts at initial controller 0, and restarts at its mean on convergence or divergence.

    With more than 100 parameters it adapts only the diagonal of the covariance matrix (Ros and Hansen, 2008).
    """

    population: Annotated[int, require_integer(4, 500)] = 100
    """Number of candidates per generation."""
    step_size: Annotated[float, require_range(1e-6, 1000)] = 0.5
    """Initial standard deviation of the parameters."""

    varies: ClassVar[bool] = False
    warmup_settings: ClassVar[dict[str, Any]] = {"population": 4}

    @property
    def stored_controller_count(self) -> int:
        return self.population

    def validate_compatibility(self, controller_type: ControllerKind, task: Any) -> None:
        try:
            dimension = controller_type.size
        except InputError as error:
            raise InputError(f"method = 'cma-es' can't search {error}") from None
        controller_bytes = controller_type.get_max_bytes(controller_type.create_controllers(0, [0]))
        checkpoint_bytes = self.population * controller_bytes + _STATE_VECTOR_COUNT * 8 * dimension
        if (peak_bytes := _PEAK_MEMORY_FACTOR * checkpoint_bytes) > MAX_CONTROLLER_BYTES:
            raise InputError(
                f"method = 'cma-es': population = {self.population} with {dimension:,} parameters takes "
                f"{peak_bytes / 1e6:,.0f} MB including checkpoints, "
                f"expected at most {MAX_CONTROLLER_BYTES / 1e6:.0f} MB"
            )

    def begin(self, search: Search) -> None:
        search.strategy = self._create_strategy(search.create([0]).arrays.parameters[0, : search.kind.size])
        search.sample_seeds = np.zeros(self.population, np.uint64)

    def ask(self, search: Search) -> Controllers:
        search.sample_seeds = search.rng.integers(2**64, size=self.population, dtype=np.uint64)
        return _create_controllers(search.kind, search.strategy.sample_points(search.sample_seeds))

    def tell(self, search: Search, candidates: Any, evaluation: Evaluation) -> None:
        search.strategy.update_distribution(search.sample_seeds, evaluation.scores)
        if search.strategy.should_restart():
            search.strategy = self._create_strategy(search.strategy.mean)

    def best(self, search: Search) -> Controllers:
        """Return the mean of `search.strategy`, followed by `population` samples from that distribution."""
        samples = search.strategy.sample_points(search.sample_seeds)
        return _create_controllers(search.kind, np.vstack([search.strategy.mean, samples]))

    def _create_strategy(self, mean: np.ndarray) -> CmaStrategy:
        bounded_mean = mean.clip(-_MAX_PARAMETER, _MAX_PARAMETER)
        separable = len(mean) > _MAX_FULL_DIMENSION
        return CmaStrategy(bounded_mean, self.step_size, self.population, separable=separable)


def _create_controllers(controller_type: ControllerKind, rows: np.ndarray) -> Controllers:
    """Clip the parameter vectors `rows` in place, and return a controller of `controller_type` for each row."""
    return controller_type.with_parameters(rows.clip(-_MAX_PARAMETER, _MAX_PARAMETER, out=rows))
