"""Benchmark complete evolution studies, relative to MABE."""

import statistics
import tempfile
from typing import NamedTuple

from measure import measure_reference_update, measure_seconds

import brinkbot

TASKS = [cell.settings["task"] for cell in brinkbot.read_study("buffet-quick").cells]


class MabeResult(NamedTuple):
    """A measurement of MABE, which seeds 9 codons and evaluates each agent on one maze or path."""

    generations: int
    cost: float  # In reference updates per evaluation
    score: float  # The median of 10 runs


MABE_RESULTS = {
    "value-judgment": MabeResult(200, 676, 50.5),
    "maze": MabeResult(2000, 113, 17.3),
    "associative-memory": MabeResult(2000, 102, 1384),
}


def measure_evolution(settings: dict) -> tuple[float, float]:
    """Return the seconds per evaluation for `settings`, and the median replicate's final mean score.

    The final score is the mean over the last 10% of the generations.
    """
    study = {"kind": "evolution", "founders": 100, "fresh_exams": 1} | settings
    results = []
    with tempfile.TemporaryDirectory() as warmup_directory, tempfile.TemporaryDirectory() as directory:
        brinkbot.run(study | {"generations": 1, "replicates": 1}, out=warmup_directory, workers=1, progress=False)
        elapsed = measure_seconds(lambda: results.append(brinkbot.run(study, out=directory, workers=1, progress=False)))
        final_scores = results[0].scores.query(f"generation > {0.9 * study['generations']}")
    evaluation_count = 100 * (1 + study["generations"]) * study["replicates"]
    return elapsed / evaluation_count, final_scores.groupby("replicate").mean_score.mean().median()


def main() -> None:
    update_seconds = measure_reference_update()
    print(f"Time per evaluation on one core (a reference update takes {update_seconds * 1e6:.2f} µs)")
    speedups = []
    for task, mabe in MABE_RESULTS.items():
        settings = {"task": task, "generations": mabe.generations, "replicates": 15, "gates": "cmb", "seeded_codons": 9}
        if task != "value-judgment":
            settings["trials"] = 1
        elapsed, score = measure_evolution(settings)
        speedups.append(mabe.cost * update_seconds / elapsed)
        print(f"{task}, cmb: {elapsed * 1e6:.1f} µs, {speedups[-1]:.0f}x MABE, score {score:.1f} (MABE: {mabe.score})")
    print(f"Geometric mean: {statistics.geometric_mean(speedups):.0f}x")
    for task in TASKS:
        elapsed, _ = measure_evolution({"task": task, "generations": 200, "replicates": 2})
        print(f"{task}, buffet: {elapsed * 1e6:.0f} µs")


if __name__ == "__main__":
    main()
