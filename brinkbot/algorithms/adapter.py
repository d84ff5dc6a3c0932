"""Online adaptation of one controller, driven by the user's control loop."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from brinkbot.algorithms.controller_factory import ControllerFactory
from brinkbot.algorithms.hill_climbing import HillClimbing
from brinkbot.algorithms.search import Search
from brinkbot.controllers.batch import Controllers, select_rows
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.variation.in_out import InOutMapping
from brinkbot.controllers.variation.mechanism import MechanismConfig
from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.core.validation import validate_model
from brinkbot.evaluation.evaluator import Evaluation
from brinkbot.plugins.registry import PluginRegistry


class Adapter:
    """A hill climber that adapts `controller` in place. Call `adapt` with the score at the end of each epoch.

    Args:
        controller: a controller of any type.
        mechanism: the variation operator: "in-out", "mutation", "hybrid", "none", or a user-defined one.
        seed: the random seed. A replicate's seed, with the same `robot`, reproduces that replicate's variations.
        robot: the robot's index.
        least_score: the minimum score for accepting a candidate. The criticality paper uses −1.
        settings: study settings of the mechanism and of hill climbing, such as `moved_sensors` and `rescore_every`.

    Example:
        adapter = brinkbot.Adapter(controller, "in-out", seed=0)
        adapter.adapt(info["score"])
    """

    def __init__(
        self,
        controller: Controller,
        mechanism: Any,
        *,
        seed: int,
        robot: int = 0,
        least_score: float = -math.inf,
        **settings: Any,
    ) -> None:
        plugins = PluginRegistry(plugins=dict(controller.kind.sources.plugins))
        controller_type = controller.kind.model_copy(update={"sources": plugins})
        config_classes = HillClimbing, InOutMapping, getattr(controller_type, "Mutation", InOutMapping)
        valid_names = [name for config_class in config_classes for name in config_class.get_setting_names()]
        if unknown_names := settings.keys() - valid_names:
            name = min(unknown_names)
            raise InputError(f"{name!r} is not a setting; {format_suggestion(name, valid_names)}")
        mechanism = validate_model(MechanismConfig, {"mechanism": plugins.load_plugins(mechanism)})
        variations = mechanism.create_variations(settings, controller_type)
        for variation in variations:
            variation.validate_compatibility(controller.as_batch())

        self._controller = controller
        self._method = HillClimbing.from_settings(settings)
        factory = _PrototypeFactory(controller_type, variations, prototype=controller)
        self._search = Search(factory, seed, 0, range(robot, robot + 1), least_score, None)
        self._method.begin(self._search)

    @staticmethod
    def supports_method(method: Any) -> bool:
        """Return whether an adapter reproduces the search of `method`."""
        return type(method) is HillClimbing

    @property
    def best_score(self) -> float:
        """The incumbent's score."""
        return float(self._search.scores[0])

    @property
    def incumbent(self) -> Controller:
        """A copy of the best controller so far."""
        return self._controller.with_arrays(select_rows(self._search.incumbents[:].arrays, 0))

    def adapt(self, score: float) -> None:
        """Accept the candidate if `score` is at least `best_score`, then load a variation of the incumbent.

        Args:
            score: the controller's score in the epoch that has just ended.

        Example:
            adapter.adapt(info["score"])
        """
        if math.isnan(score):
            raise InputError("score = nan: should be a number")
        search, controller = self._search, self._controller
        self._method.tell(search, controller.as_batch(), Evaluation(np.array([score], float), {}, {}, np.zeros((1, 0))))
        search.step += 1
        with search.seed_rngs("ask", include_global=True):
            controller.arrays = select_rows(self._method.ask(search).arrays, 0)
        controller.refresh()


@dataclasses.dataclass(frozen=True)
class _PrototypeFactory(ControllerFactory):
    """A factory that returns a copy of `prototype`."""

    prototype: Any = None

    def create(self, seed: int, replicate_index: int, indices: Sequence[int]) -> Controllers:
        return self.prototype.as_batch()[:]
