"""Replicates that adapt in lockstep."""

import numpy as np
import pytest

import brinkbot
from brinkbot.execution import jobs
from brinkbot.experiments import adaptation

from support.helpers import assert_results_equal, read_first_cell

SMALL = {"robots": 4, "epochs": 12, "steps": 30, "fresh_epochs": 1}
CASES = {
    "hybrid": {"task": "foraging", "mechanism": "hybrid", "nodes": 60, "rescore_every": 4, "repeat_winners": True},
    "stochastic": {"task": "two-regions", "nodes": 60, "flip_rate": 0.01, "restore_state": False, "stuck_sensors": 3},
    "markov-brain": {"controller": "markov-brain", "mechanism": "mutation"},
    "racing": {"method": "racing", "controller": "neural-network"},
    "social": {"method": "social", "task": "aggregation", "nodes": 60, "reach": 1.5},
    "objects": {"task": "transport", "robots": 12, "nodes": 60, "changes": [{"epoch": 5, "speed": 0.4}]},
    "changes": {
        "nodes": 60,
        "restart": True,
        "changes": [{"epoch": 5, "arena": "pillars"}, {"epoch": 9, "speed": 0.1}],
    },
}


@pytest.mark.parametrize("pause_probability", [0, 0.4])
@pytest.mark.parametrize("case", CASES)
def test_lockstep_gives_same_outcomes_as_separate_replicates(case, pause_probability, monkeypatch):
    cell = read_first_cell(**SMALL | CASES[case])
    separate, together = ([cell.create_replicate(index) for index in range(3)] for _ in range(2))
    for runner in separate:
        while not runner.finished:
            runner.advance()

    lockstep_epoch_counts = []
    run_epochs_in_lockstep, rng = adaptation.run_epochs_in_lockstep, np.random.default_rng(0)

    def count_lockstep_epochs(runners, should_pause):
        first_epoch = runners[0].epoch
        run_epochs_in_lockstep(runners, should_pause)
        lockstep_epoch_counts.append(runners[0].epoch - first_epoch)

    monkeypatch.setattr(adaptation, "run_epochs_in_lockstep", count_lockstep_epochs)
    for _ in range(3):  # The others catch up with this replicate first.
        together[1].advance()
    while unfinished := [runner for runner in together if not runner.finished]:
        cell.experiment.advance_replicates(unfinished, lambda: rng.random() < pause_probability)

    assert sum(lockstep_epoch_counts) >= 9
    np.testing.assert_equal([runner.get_outcome() for runner in together], [r.get_outcome() for r in separate])


@pytest.mark.parametrize(
    ("settings", "expected_count"), [({}, 4), ({"robots": 100}, 1), ({"task": "xor"}, 1), ({"physics": "pybullet"}, 1)]
)
def test_only_small_planar_swarms_run_in_lockstep(settings, expected_count):
    cell = read_first_cell(**settings)
    assert cell.experiment.count_lockstep_replicates(cell.components, None) == expected_count


def test_study_that_pauses_after_every_epoch_gives_same_results(monkeypatch):
    study = SMALL | {"nodes": 60, "epochs": 3, "replicates": 5}
    with monkeypatch.context() as patch:
        patch.setattr(adaptation.AdaptationConfig, "count_lockstep_replicates", lambda *_: 1)
        expected = brinkbot.run(study, out="separate", workers=1, progress=False)
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(jobs, "_BYTES_PER_SECOND", float("inf"))
    assert_results_equal(brinkbot.run(study, out="together", workers=1, progress=False), expected)


def test_lockstep_replicates_share_the_memory_limit_of_controllers(monkeypatch):
    cell = read_first_cell(robots=1)
    factory = cell.components.controller_factory
    controller_bytes = factory.controller_type.get_max_bytes(factory.create(0, 0, [0]))
    replicate_bytes = cell.experiment.count_stored_controllers(cell.components) * controller_bytes
    monkeypatch.setattr(adaptation, "MAX_CONTROLLER_BYTES", 3 * replicate_bytes)
    assert cell.experiment.count_lockstep_replicates(cell.components, None) == 3
