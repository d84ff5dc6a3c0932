"""A user-defined mechanism that rewires a network's arcs. Reference it as mechanism = "rewiring.py:Rewire"."""

import math
from typing import NamedTuple

import brinkbot


class Rewire(NamedTuple):
    arcs: int = 30
    temperature: float = 1.0

    def vary(self, network, stream):
        nodes, k = network.wiring.shape
        for _ in range(self.arcs):
            node, slot = brinkbot.below(stream, nodes), brinkbot.below(stream, k)
            network.wiring[node, slot] = brinkbot.below(stream, nodes)

    def accepts(self, score, incumbent, stream):
        """Optional: apply the Metropolis criterion, which may accept a `score` below `incumbent`."""
        return brinkbot.uniform(stream) < math.exp(min(0.0, score - incumbent) / self.temperature)


if __name__ == "__main__":
    study = {"mechanism": [f"{__file__}:Rewire", "none"], "epochs": 100, "replicates": 3}
    results = brinkbot.run(study, out="runs/rewiring")
    print(results.summary[["mechanism", "best_score", "fresh_score"]])
