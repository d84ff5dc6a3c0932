"""A laboratory for adapting and evolving robot controllers."""

from brinkbot.core.garbage_collection import disable_gc as _disable_gc

with _disable_gc():
    from brinkbot.algorithms.adapter import Adapter
    from brinkbot.algorithms.base import Method
    from brinkbot.algorithms.search import Search
    from brinkbot.analysis.problem import Problem
    from brinkbot.controllers.base import ControllerKind
    from brinkbot.controllers.batch import Controllers
    from brinkbot.controllers.boolean_network.controller import BooleanNetwork
    from brinkbot.controllers.controller import Controller
    from brinkbot.controllers.markov_brain.controller import MarkovBrain
    from brinkbot.controllers.registry import load_controller
    from brinkbot.controllers.state_machine.controller import StateMachine
    from brinkbot.controllers.variation.base import Variation
    from brinkbot.core.errors import InputError
    from brinkbot.core.rng import below, uniform
    from brinkbot.envs.episodic.gymnasium_env import TrialEnv
    from brinkbot.envs.episodic.tasks.base import TrialTask
    from brinkbot.envs.gym.view import ControllerView
    from brinkbot.envs.parameters import ParameterizedTask
    from brinkbot.envs.registration import register_envs
    from brinkbot.envs.rendering.camera import Camera
    from brinkbot.envs.rendering.window import Window
    from brinkbot.envs.swarm.pettingzoo_env import SwarmEnv as parallel_env
    from brinkbot.envs.swarm.tasks import FootbotTask
    from brinkbot.evaluation.evaluator import Evaluation
    from brinkbot.execution.runner import RunError, run
    from brinkbot.experiments.cell import Cell
    from brinkbot.robots.arena.loading import load_arena
    from brinkbot.robots.arena.model import Arena
    from brinkbot.robots.model import RobotModel, load_robot_model
    from brinkbot.robots.objects import respawn_item
    from brinkbot.robots.physics.bullet.client import has_display
    from brinkbot.storage.manifest import VERSION as __version__
    from brinkbot.storage.results import Results, load
    from brinkbot.study.loader import Study, built_in_studies, read_study

register_envs()

__all__ = [
    "Adapter",
    "Arena",
    "BooleanNetwork",
    "Camera",
    "Cell",
    "Controller",
    "ControllerKind",
    "ControllerView",
    "Controllers",
    "Evaluation",
    "FootbotTask",
    "InputError",
    "MarkovBrain",
    "Method",
    "ParameterizedTask",
    "Problem",
    "Results",
    "RobotModel",
    "RunError",
    "Search",
    "StateMachine",
    "Study",
    "TrialEnv",
    "TrialTask",
    "Variation",
    "Window",
    "__version__",
    "below",
    "built_in_studies",
    "has_display",
    "load",
    "load_arena",
    "load_controller",
    "load_robot_model",
    "parallel_env",
    "read_study",
    "respawn_item",
    "run",
    "uniform",
]
