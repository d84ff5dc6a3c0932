"""An external optimiser: CMA-ES trains a perceptron on obstacle avoidance. It requires `pip install cma`."""

import cma

import brinkbot

settings = {"task": "obstacle-avoidance", "robots": 4, "controller": "neural-network", "hidden": 0}
problem = brinkbot.Problem(settings)
strategy = cma.CMAEvolutionStrategy([0.0] * problem.size, 1.0, {"seed": 1, "popsize": 20, "verbose": -9})
for generation in range(30):
    candidates = strategy.ask()
    scores = problem.evaluate(candidates, seed=1000 * generation)["score"]  # A new seed per generation
    strategy.tell(candidates, (-scores).tolist())  # CMA-ES minimises.

champion = problem.controller(strategy.mean)
print(f"test score: {problem.fresh(champion)['score'][0]:.1f}")
