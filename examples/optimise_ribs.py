"""MAP-Elites from pyribs on a brinkbot task: one elite per final position. It requires `pip install ribs`."""

import numpy as np
from ribs.archives import GridArchive
from ribs.emitters import GaussianEmitter
from ribs.schedulers import Scheduler

import brinkbot

settings = {"task": "obstacle-avoidance", "robots": 1, "controller": "neural-network", "hidden": 0}
problem = brinkbot.Problem(settings)
archive = GridArchive(solution_dim=problem.size, dims=[10, 10], ranges=[(-2, 2), (-2, 2)], seed=0)
emitter = GaussianEmitter(archive, sigma=0.5, x0=np.zeros(problem.size), batch_size=50, seed=0)
scheduler = Scheduler(archive, [emitter])
for _ in range(30):
    table = problem.evaluate(scheduler.ask(), seed=0)  # The same start pose in every iteration
    scheduler.tell(table["score"].to_numpy(), table[["final_x", "final_y"]].to_numpy())

print(f"archive cells filled: {len(archive)}, best score: {archive.stats.obj_max:.1f}")
