"""The registry of built-in foot-bot tasks, and of their task-specific settings."""

from brinkbot.envs.swarm.tasks import (
    aggregation,
    automode,
    avoidance,
    collection,
    foraging,
    homing,
    phototaxis,
    site_selection,
    transport,
)
from brinkbot.envs.swarm.tasks.base import EPOCH_STEPS, FootbotTask

SWARM_TASKS = {
    "obstacle-avoidance": avoidance.OBSTACLE_AVOIDANCE,
    "two-regions": avoidance.TWO_REGIONS,
    "foraging": foraging.TASK,
    "phototaxis": phototaxis.TASK,
    "aggregation": aggregation.TASK,
    "homing": homing.TASK,
    "transport": transport.TASK,
    "collection": collection.TASK,
    "site-selection": site_selection.TASK,
    **automode.MISSIONS,
}


class TaskOptions(avoidance.ObstacleAvoidanceOptions, foraging.ForagingOptions, avoidance.TwoRegionsOptions):
    """The task-specific settings. A setting is active only if the task's `options` include its name."""


__all__ = ["EPOCH_STEPS", "SWARM_TASKS", "FootbotTask", "TaskOptions"]
