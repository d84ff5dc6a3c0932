"""Compare AutoMoDe's missions with ARGoS: the scores of the reference machines, and the cost of a robot-step."""

import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd

import brinkbot

SEED_COUNT = 100
ARGOS_MICROSECONDS = {"aac": 19.4, "foraging": 15.4, "shelter": 16.2}  # Per robot-step, on one Zen 3 core


def measure_machine(mission: str, text: str) -> dict[str, float]:
    """Return the score statistics of the machine `text` in `mission`, and the CPU time of a robot-step."""
    problem = brinkbot.Problem({"task": f"automode-{mission}", "controller": "state-machine"}, workers=1)
    machine, settings = brinkbot.StateMachine.from_automode(text), problem.cell.settings
    problem.evaluate(machine)  # Compiles the code.
    start = time.process_time()
    scores = pd.Series([problem.evaluate(machine, seed)["score"][0] for seed in range(SEED_COUNT)])
    seconds = (time.process_time() - start) / (SEED_COUNT * settings["robots"] * settings["steps"])
    return {"score": scores.mean(), "error": scores.sem(), "microseconds": 1e6 * seconds}


if __name__ == "__main__":
    table = pd.read_csv(Path(__file__).parents[1] / "tests/data/automode-scores.csv")
    table = table.join(pd.DataFrame(map(measure_machine, table["mission"], table["fsm"], strict=True)))
    errors = np.hypot(table["error"], table["score_sd"] / np.sqrt(table["run_count"]))
    table["z"] = (table["score"] - table["score_mean"]) / errors
    print(table[["mission", "score_mean", "score", "z", "microseconds"]].round(3).to_string())
    cost = statistics.geometric_mean(table.query("mission in @ARGOS_MICROSECONDS")["microseconds"])
    speedup = statistics.geometric_mean(ARGOS_MICROSECONDS.values()) / cost
    print(f"Maximum |z|: {table['z'].abs().max():.1f}; {cost:.3f} µs per robot-step, {speedup:.0f} times ARGoS's speed")
