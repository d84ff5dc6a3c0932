"""The study settings of episodic tasks."""

from typing import Annotated, Any

from pydantic import Field

from brinkbot.core.channels import Channels
from brinkbot.core.config import ActiveIf
from brinkbot.core.validation import require_choice, require_integer
from brinkbot.envs.base import TaskConfig, TaskRuntime
from brinkbot.envs.episodic.episode_batch import create_episodic_runtime
from brinkbot.envs.episodic.gymnasium_env import TrialEnv
from brinkbot.envs.episodic.state_recorder import EpisodicStateRecorder
from brinkbot.envs.episodic.tasks.base import TrialTask

_IF_BINARY_VARIANT = ActiveIf(lambda config: config.definition.binary)


class EpisodicTaskConfig(TaskConfig):
    """The settings of the `TrialTask` in `definition`."""

    trials: Annotated[int, require_integer(1, 10_000)] = Field(
        default_factory=lambda validated_fields: validated_fields["definition"].trials
    )
    """Number of episodes per evaluation."""
    action: Annotated[str, require_choice(("continuous", "binary")), _IF_BINARY_VARIANT] = "continuous"
    """Action type of the inverted pendulum, or of a user-defined task with a `binary` variant."""

    @property
    def channels(self) -> Channels:
        return self._variant.channels

    @property
    def estimated_cost(self) -> int:
        return 10 + self.trials * self._variant.steps * self._variant.updates // 20

    @property
    def measures(self) -> tuple[str, ...]:
        return self._variant.measure_names

    def create_runtime(self) -> TaskRuntime:
        return create_episodic_runtime(self._variant, self.trials)

    def create_state_recorder(self, runtime: TaskRuntime, episode_batch: Any) -> EpisodicStateRecorder:
        return EpisodicStateRecorder(episode_batch, self._variant)

    def make_env(self, **overrides: Any) -> TrialEnv:
        if self.parameters:
            variant = {"action": self.action} if self.action == "binary" else {}
            return TrialEnv(self.parameters, **variant | overrides)
        return TrialEnv(self._variant, **overrides)

    @property
    def _variant(self) -> TrialTask:
        return self.definition.select_variant(self.action)
