"""Benchmark complete adaptation studies at the paper's size, relative to ARGoS."""

import resource
import statistics

import pandas as pd
from measure import measure_reference_update, measure_study_seconds

ARGOS_COST = 14  # In reference updates per robot-step, with the authors' controller
TASKS = ["obstacle-avoidance", "two-regions", "foraging"]
MECHANISMS = ["in-out", "mutation", "hybrid"]
BIASES = [0.1, 0.21, 0.5, 0.79, 0.9]
ROBOT_STEPS = 10 * 500 * 800  # Per replicate, excluding the test epochs


def main() -> None:
    measure_study_seconds({"task": TASKS, "mechanism": "hybrid", "epochs": 1, "replicates": 1})  # Compiles the code.
    update_seconds = measure_reference_update()
    speedups = pd.DataFrame(index=TASKS, columns=BIASES, dtype=float)
    for task in TASKS:
        for bias in BIASES:
            elapsed = measure_study_seconds({"task": task, "bias": bias, "mechanism": MECHANISMS, "replicates": 1})
            speedups.loc[task, bias] = ARGOS_COST * update_seconds * ROBOT_STEPS * len(MECHANISMS) / elapsed
    print(f"Speedup over ARGoS per core, by bias (a reference update takes {update_seconds * 1e6:.2f} µs)")
    print(speedups.round())
    for biases in (BIASES[:3], BIASES):
        mean = statistics.geometric_mean(speedups[biases].to_numpy().ravel())
        print(f"Geometric mean over {biases}: {mean:.0f}x, {ARGOS_COST / mean:.3f} reference updates per robot-step")
    study = {"task": TASKS, "bias": BIASES[:3], "replicates": 10}
    serial_seconds = measure_study_seconds(study, workers=1)
    parallel_seconds = measure_study_seconds(study, workers=2)
    print(
        f"Two workers, including start-up: {serial_seconds / parallel_seconds:.2f}x "
        f"({parallel_seconds:.1f} s instead of {serial_seconds:.1f} s)"
    )
    print(f"Peak memory with one worker: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
