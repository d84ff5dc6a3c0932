"""Aggregation without computation (Gauci, Chen, Li, Dodd and Groß, 2014): 20 e-pucks with one input bit each.

Prints the size of the largest cluster after 600 s, for 10 runs.
"""

import math

import gymnasium as gym
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import brinkbot

RUN_COUNT, ROBOT_COUNT, STEP_COUNT = 10, 20, 6000
WHEEL_SPEEDS = np.array([[-0.7, -1], [1, -1]])  # Left and right, without and with a robot in sight

radius = brinkbot.load_robot_model("e-puck").radius
half_side = math.sqrt(ROBOT_COUNT * math.pi * radius**2 / 0.02) / 2  # The robots cover 2% of the start square.
envs = gym.make_vec(
    "brinkbot/Aggregation-v0",
    RUN_COUNT,
    arena=brinkbot.Arena(start={"x": (-half_side, half_side), "y": (-half_side, half_side)}),
    robot_model="e-puck",
    robots=ROBOT_COUNT,
    sensors="line-of-sight",
    action="reversible",
    steps=STEP_COUNT,
)
observations, info = envs.reset(seed=0)
for _ in range(STEP_COUNT):
    sees_robot = observations[..., 0]
    observations, _, _, _, info = envs.step(WHEEL_SPEEDS[sees_robot])

for positions in info["pose"][..., :2]:
    # Two robots are adjacent if a third doesn't fit between them.
    _, cluster_labels = connected_components(cdist(positions, positions) < 4 * radius)
    print(np.bincount(cluster_labels).max())
