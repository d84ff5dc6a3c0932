"""The test of a study's champions under the settings of `[transfer]`."""

from pathlib import Path

import pytest

import brinkbot
from brinkbot import report

STUDY = {"kind": "evolution", "task": "obstacle-avoidance", "controller": "neural-network", "robots": 3, "steps": 20}
STUDY |= {"founders": 4, "population": 4, "generations": 2, "fresh_exams": 3, "replicates": 2}


def test_transfer_score_equals_problem_transfer_and_changes_no_other_result():
    Path("small.toml").write_text("start = { x = [0, 0.6], y = [0, 0.6] }")
    transfer = {"wheel_noise": 0.5, "arena": "small.toml"}
    results, plain = (
        brinkbot.run(STUDY | {"transfer": transfer}, out="a", workers=1),
        brinkbot.run(STUDY, out="b", workers=1),
    )
    assert results.champions.drop(columns="transfer_score").equals(plain.champions)
    table = brinkbot.Problem(plain.cell(1)).transfer(plain.controller(1), [transfer], replicate=1)
    assert results.champions.loc[1, ["fresh_score", "transfer_score"]].tolist() == pytest.approx(
        table["score"].tolist()
    )
    assert table["change"][1] != 0

    Path("small.toml").unlink()
    assert brinkbot.load("a").cell(0).components.transfer_sampler.task.arena.start.x == (0, 0.6)
    drops = results.champions["fresh_score"] - results.champions["transfer_score"]
    assert report.create_transfer_table(results)["drop"].tolist() == pytest.approx([drops.mean()])
    assert report.draw_transfer_figure(results) is not None
    assert report.create_transfer_table(plain) is None


def test_longer_run_equals_direct_run():
    study = STUDY | {"transfer": {"robots": 5}}
    brinkbot.run(study, out="extended", workers=1)
    extended, direct = (
        brinkbot.run(study | {"generations": 3}, out=name, workers=1) for name in ("extended", "direct")
    )
    assert extended.champions.equals(direct.champions)


@pytest.mark.parametrize(
    ("transfer", "message"),
    [
        ({"wheel_nois": 0.1}, "in transfer: 'wheel_nois' is not a setting of this task; did you mean 'wheel_noise'"),
        ({"robots": [1, 2]}, r"in transfer: robots = \[1, 2\]: should be an integer"),
        ({"sectors": 4}, "in transfer: sectors would change the controller's inputs or outputs"),
        ([{"robots": 2}], "should be one table"),
    ],
)
def test_invalid_transfer_is_rejected(transfer, message):
    with pytest.raises(brinkbot.InputError, match=message):
        brinkbot.read_study(STUDY | {"transfer": transfer})


def test_override_replaces_one_entry():
    study = STUDY | {"transfer": {"robots": 5, "wheel_noise": 0.1}}
    settings = brinkbot.read_study(study, {"transfer.wheel_noise": 0.3}).settings
    assert settings["transfer"] == {"robots": 5, "wheel_noise": 0.3}
