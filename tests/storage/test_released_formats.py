"""Tests of compatibility with the results directories in tests/stored/, which released versions wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import brinkbot

from support.helpers import STORED

LENGTH_SETTINGS = {"adaptation": "epochs", "evolution": "generations"}


def run_study(study, out="out"):
    return brinkbot.run(study, out=out, workers=1, progress=False)


@pytest.mark.parametrize("kind", LENGTH_SETTINGS)
def test_format_1_loads_completely_and_rejects_resume_under_newer_rules(kind):
    stored = brinkbot.load(STORED / kind)
    recomputed = run_study(stored.settings)
    for name in ("scores", "champions", "summary"):
        table = getattr(stored, name)
        assert len(table) == len(getattr(recomputed, name))
        assert set(table) <= set(getattr(recomputed, name))
    assert np.isfinite(stored.champions[["best_score", "fresh_score"]]).all(axis=None)
    for champion in stored.champions.index:
        assert stored.cell(champion) == recomputed.cell(champion)
        assert stored.controller(champion).act(np.zeros(stored.cell(champion).components.task.channels.inputs)).size
    if kind == "evolution":  # Its tasks' rules haven't changed.
        assert stored.champions.fresh_score.tolist() == pytest.approx(recomputed.champions.fresh_score.tolist())
        np.testing.assert_equal(stored.controller(0).arrays, recomputed.controller(0).arrays)
    shutil.copytree(STORED / kind, "extended")
    with pytest.raises(brinkbot.InputError, match="rules_version = 1, not"):
        run_study(stored.settings | {LENGTH_SETTINGS[kind]: 6}, "extended")


@pytest.mark.parametrize("kind", LENGTH_SETTINGS)
def test_format_2_results_are_reproduced_and_resumed(kind):
    stored = brinkbot.load(STORED / "format-2" / kind)
    recomputed = run_study(stored.settings)
    for name in ("scores", "champions", *(["gates", "archive"] if kind == "evolution" else [])):
        assert_frame_equal(getattr(stored, name), getattr(recomputed, name))
    for champion in stored.champions.index:
        assert stored.controller(champion).to_json() == recomputed.controller(champion).to_json()
    shutil.copytree(STORED / "format-2" / kind, "extended")
    # Resuming requires the current rules and library versions, which give the same results, as asserted above.
    path = Path("extended/study.json")
    current_versions = recomputed.manifest.model_dump(include={"rules_version", "versions"})
    path.write_text(json.dumps(json.loads(path.read_text()) | current_versions))
    extended_settings = stored.settings | {LENGTH_SETTINGS[kind]: 6}
    assert_frame_equal(
        run_study(extended_settings, "extended").champions, run_study(extended_settings, "new").champions
    )
