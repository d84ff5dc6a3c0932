"""Tests that a results directory never mixes different values of `rules_version` or different library versions."""

import importlib.metadata
import json
from pathlib import Path

import pytest

import brinkbot
from brinkbot.execution import jobs

from support.helpers import needs_pybullet

ADAPTATION = {"epochs": 2, "steps": 5, "robots": 1, "nodes": 20, "fresh_epochs": 1}
EVOLUTION = {"kind": "evolution", "founders": 4, "population": 4, "generations": 2, "fresh_exams": 1}
CHANGE = {"changes": [{"generation": 2, "trials": 50}]}


def run_study(settings, replicates):
    return brinkbot.run(settings | {"replicates": replicates}, out="out", workers=1, progress=False)


def edit_manifest(versions=None, **fields):
    path = Path("out/study.json")
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | fields | {"versions": manifest["versions"] | (versions or {})}))


@pytest.mark.parametrize(
    ("settings", "stored_version", "resumes"),
    [
        (EVOLUTION, 1, False),
        (EVOLUTION, 2, True),
        (EVOLUTION, 3, True),
        (EVOLUTION, 99, False),
        (EVOLUTION | {"method": "map-elites"}, 3, True),
        (EVOLUTION | {"method": "map-elites"} | CHANGE, 3, False),
        (EVOLUTION | {"selection": "tournament"} | CHANGE, 3, True),
        (EVOLUTION | CHANGE, 3, False),
        (EVOLUTION | {"controller": ["markov-brain", "neural-network"]}, 3, False),
        (ADAPTATION, 3, False),
        (ADAPTATION, 4, True),
    ],
)
def test_resume_is_rejected_only_if_a_cells_rules_changed(settings, stored_version, resumes):
    run_study(settings, 1)
    edit_manifest(rules_version=stored_version)
    if resumes:
        assert run_study(settings, 2).champions["replicate"].max() == 1
    else:
        with pytest.raises(brinkbot.InputError, match=f"rules of brinkbot .*rules_version = {stored_version}, not"):
            run_study(settings, 2)
        assert brinkbot.load("out").champions["replicate"].max() == 0


@pytest.mark.parametrize(
    ("settings", "library", "resumes"),
    [
        (ADAPTATION, "numba", False),
        (ADAPTATION, "numpy", False),
        (ADAPTATION, "gymnasium", True),
        (EVOLUTION | {"task": "gym:CartPole-v1"}, "gymnasium", False),
        pytest.param(ADAPTATION, "pybullet", True, marks=needs_pybullet),
        pytest.param(ADAPTATION | {"physics": "pybullet"}, "pybullet", False, marks=needs_pybullet),
        pytest.param(
            ADAPTATION | {"changes": [{"epoch": 2, "physics": "pybullet"}]}, "pybullet", False, marks=needs_pybullet
        ),
    ],
)
def test_only_libraries_that_affect_a_cell_must_keep_their_version(settings, library, resumes):
    assert run_study(settings, 1).versions[library] == importlib.metadata.version(library)
    edit_manifest(versions={library: "0.1"})
    if resumes:
        assert run_study(settings, 2).champions["replicate"].max() == 1
    else:
        with pytest.raises(brinkbot.InputError, match=f"results for {library} 0.1, not"):
            run_study(settings, 2)


def test_worker_rejects_job_with_another_library_version():
    job = jobs.ReplicateJob(brinkbot.read_study(ADAPTATION).cells[0], [0], {})
    job.versions = job.versions | {"numba": "0.1"}
    with pytest.raises(jobs.VersionMismatchError, match=r"numba 0\.1, not"):
        jobs.run_job(job)
