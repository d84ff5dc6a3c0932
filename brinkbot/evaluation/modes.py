"""Evaluation modes: controllers run either independently, or jointly as the robots of one arena."""

from typing import cast

import numpy as np

from brinkbot.controllers.batch import Controllers
from brinkbot.envs.base import SharedWorld
from brinkbot.evaluation.evaluator import Evaluator, compile_policy, derive_evaluation_seed, encode_test_epoch_seed


def derive_controller_seed(replicate_seed: int, index: int) -> int:
    """Return the seed of the first robot's controller in adaptation epoch `index` in an arena."""
    return derive_evaluation_seed(replicate_seed, "controllers", index)


class EvaluationMode:
    """The default mode, which evaluates each controller independently. Tables have the columns of `Evaluator`."""

    is_joint = False

    def count_concurrent_controllers(self, robot_count: int) -> int:
        """Return the number of controllers that one evaluation runs, given `robot_count` robots."""
        return 1

    def derive_test_seed(self, replicate_seed: int, index: int) -> int:
        """Return the seed of test evaluation `index` of the replicate with `replicate_seed`."""
        return derive_evaluation_seed(replicate_seed, "fresh", index)

    def evaluate_epoch(self, evaluator: Evaluator, candidates: Controllers, seed: int, index: int) -> np.ndarray:
        """Return the table of `candidates` in adaptation epoch `index` of the replicate with `seed`."""
        return evaluator.evaluate_population(candidates, derive_evaluation_seed(seed, "epoch", index))

    def evaluate_test(
        self, evaluator: Evaluator, champions: Controllers, seed: int, index: int, step_count: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the table and the trajectory of `champions` in test evaluation `index` of the replicate with `seed`.

        The trajectory has `step_count` steps in joint mode, and is otherwise empty.
        """
        table = evaluator.evaluate_population(champions, self.derive_test_seed(seed, index))
        return table, evaluator.allocate_trajectory(0)

    def compile_controllers(self, controllers: Controllers, episode_count: int) -> None:
        """Compile the code that runs `controllers` in evaluations of `episode_count` episodes."""
        compile_policy(controllers.kind.create_policy(controllers, episode_count))


class JointEvaluationMode(EvaluationMode):
    """The mode with one controller per robot of an arena. An epoch starts from the previous epoch's final poses."""

    is_joint = True

    def count_concurrent_controllers(self, robot_count: int) -> int:
        return robot_count

    def derive_test_seed(self, replicate_seed: int, index: int) -> int:
        return encode_test_epoch_seed(replicate_seed, index)

    def evaluate_epoch(self, evaluator: Evaluator, candidates: Controllers, seed: int, index: int) -> np.ndarray:
        episodes = cast(SharedWorld, evaluator.runtime.world).create_next_epoch(seed)
        return evaluator.evaluate_swarm(candidates, episodes, [derive_controller_seed(seed, index)])

    def evaluate_test(
        self, evaluator: Evaluator, champions: Controllers, seed: int, index: int, step_count: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        episodes, controller_seed = evaluator.create_episodes(self.derive_test_seed(seed, index))
        trajectory = evaluator.allocate_trajectory(step_count)
        return evaluator.evaluate_swarm(champions.copy(), episodes, [controller_seed], trajectory), trajectory

    def compile_controllers(self, controllers: Controllers, episode_count: int) -> None:
        compile_policy(controllers.kind.create_swarm_policy(controllers, 1, np.zeros(len(controllers), np.int64)))
        controllers.kind.compute_measures(controllers, 0)
