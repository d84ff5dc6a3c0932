"""The nine episodic tasks of Hintze, Schossau and Bohm, 2019, section 2.2.6."""

from brinkbot.envs.episodic.tasks import (
    associative_memory,
    berry_world,
    block_catching,
    inverted_pendulum,
    maze,
    noisy_foraging,
    symbolic_regression,
    value_judgment,
    xor,
)
from brinkbot.envs.episodic.tasks.base import TrialTask

EPISODIC_TASKS: dict[str, TrialTask] = {
    "xor": xor.TASK,
    "symbolic-regression": symbolic_regression.TASK,
    "inverted-pendulum": inverted_pendulum.TASK,
    "value-judgment": value_judgment.TASK,
    "block-catching": block_catching.TASK,
    "associative-memory": associative_memory.TASK,
    "noisy-foraging": noisy_foraging.TASK,
    "maze": maze.TASK,
    "berry-world": berry_world.TASK,
}
