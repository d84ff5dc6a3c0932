"""A user-defined method: simulated annealing. Reference it in a study as method = "annealing.py:Annealing"."""

import numpy as np

import brinkbot


class Annealing(brinkbot.Method):
    """An adaptation method in which each robot runs simulated annealing on its controller."""

    temperature: float = 5.0
    cooling: float = 0.97

    def begin(self, search):
        """Initialise the state. Attributes of `search` are checkpointed, so that the study can resume."""
        search.current = search.create(search.robots)
        search.scores = np.full(len(search.robots), -np.inf)

    def ask(self, search):
        return search.varied(search.current)

    def tell(self, search, candidates, evaluation):
        temperature = self.temperature * self.cooling**search.step
        accepted = evaluation.scores >= search.scores - temperature * search.rng.exponential(size=len(candidates))
        search.current[accepted] = candidates[accepted]
        search.scores[accepted] = evaluation.scores[accepted]
        return {"incumbent": search.scores}  # This becomes a column of `results.scores`.

    def best(self, search):
        return search.current


if __name__ == "__main__":
    study = {"method": Annealing, "temperature": [1, 1e6], "epochs": 100, "replicates": 3}
    results = brinkbot.run(study, out="runs/annealing")
    print(results.summary[["temperature", "best_score", "fresh_score"]])  # At 1e6, it accepts every candidate.
