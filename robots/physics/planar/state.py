"""The parameters and arrays that the phases of the planar engine share."""

from typing import NamedTuple

import numpy as np

from brinkbot.robots.collision.grid import CandidatePairs, ObstacleGrid
from brinkbot.robots.collision.sweep_and_prune import SweepAndPrune
from brinkbot.robots.model import CONTROL_TIMESTEP
from brinkbot.robots.physics.rays import ProximityRays

HALF_TIMESTEP = CONTROL_TIMESTEP / 2


class BodyParams(NamedTuple):
    """The constants that a robot model determines."""

    radius: float
    height: float
    wheel_track: float
    max_acceleration: float
    max_reduction_count: float  # Of a velocity error in one step. The remaining error carries over to the next step.
    max_clearance: float  # The interaction range, measured from the rim
    tolerance: float  # Of the contact solver, in metres
    angle_halving_count: int  # A step's rotation is halved this often, to bring it into the range of `sincos_taylor`.


class SolverScratch(NamedTuple):
    """The contact solver's buffers for one chunk, with a leading axis for `get_scratch_index`."""

    contacts: np.ndarray
    parents: np.ndarray  # [robot]: the union-find forest of the islands
    robot_indices: np.ndarray  # [2, robot]
    contact_indices: np.ndarray  # [2, contact]


class PlanarState(NamedTuple):
    """The context of the planar engine's phases."""

    params: BodyParams
    grid: ObstacleGrid
    rays: ProximityRays
    lamps: np.ndarray
    robots: np.ndarray  # [arena, robot]
    bodies: np.ndarray  # [arena, robot]
    sweeps: SweepAndPrune  # [arena]
    ranks: np.ndarray  # [arena, robot]: the inverse of `sweeps.order`
    candidates: CandidatePairs  # With a leading axis for `get_scratch_index`, by flat robot index
    scratch: SolverScratch
