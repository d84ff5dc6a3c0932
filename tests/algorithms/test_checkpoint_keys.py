"""Tests of the built-in methods' checkpoint keys, which are a file format: a mismatch forces recomputation."""

import pytest

from support.helpers import read_first_cell

CONTROLLER_ATTRIBUTES = {"incumbents", "champions", "last", "pools", "members"}
LINEAGE_KEYS = "lineage.parents lineage.facts lineage.newest lineage.births lineage.member_rows lineage.pending_births"


@pytest.mark.parametrize(
    ("kind", "method", "expected"),
    [
        ("adaptation", "hill-climbing", "incumbents champions chance scores times_scored champion_scores won last"),
        ("adaptation", "social", "pools names means tests recent poor chosen retested"),
        ("evolution", "genetic", f"members scores parents cases chance {LINEAGE_KEYS}"),
        (
            "evolution",
            "map-elites",
            f"archive.exams archive.means archive.ranges archive.noise retested members {LINEAGE_KEYS}",
        ),
        ("evolution", "nsga-ii", f"members results survivor_count archive {LINEAGE_KEYS}"),
    ],
)
def test_checkpoint_keys_are_stable(kind, method, expected):
    actual = set()
    for key in read_first_cell(kind, method=method).create_replicate(0).get_state_dict():
        prefix, _, name = key.partition(".")
        if prefix == "search":
            attribute = name.partition(".")[0]
            actual.add(attribute if attribute in CONTROLLER_ATTRIBUTES else name)
    assert actual == set(expected.split())
