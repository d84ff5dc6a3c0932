"""BoolNet import and export, and attractor sampling."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brinkbot import BooleanNetwork, InputError

from support import reference_simulation as reference

NAMES = ["A", "b_2", "a", "p53.x", "E"]
RULES = st.recursive(
    st.sampled_from([*NAMES, "0", "1", "TRUE", "false"]),
    lambda rules: st.one_of(
        *(st.builds(template.format, rules, rules) for template in ("{}&{}", "{} | {}", "!{}", "( {})"))
    ),
    max_leaves=12,
)


def load_bnet(text):
    Path("model.bnet").write_bytes(text.encode())
    return BooleanNetwork.from_bnet("model.bnet")


def evaluate_in_python(rule, values):
    """Evaluate `rule` on `values` with Python's `not`, `and` and `or`, which have BoolNet's precedence."""
    for old, new in {"!": " not ", "&": " and ", "|": " or ", "TRUE": "1", "false": "0", ".": "_"}.items():
        rule = rule.replace(old, new)
    return int(eval(rule.strip(), {name.replace(".", "_"): value for name, value in values.items()}))


@given(st.lists(RULES, min_size=4, max_size=4))
def test_rules_tables_and_exports_match_python_evaluation(rules):
    network = load_bnet(
        "".join(f"{name}, {rule}\n" for name, rule in zip([*NAMES[:4], "z"], [*rules, "E"], strict=True))
    )
    assert network.names == [*NAMES[:4], "z", "E"]
    attached = network.attach(sensors=1, actuators=1, seed=0)
    network.to_bnet("rules.bnet")
    attached.to_bnet("tables.bnet")
    variants = [network, attached, *map(BooleanNetwork.from_bnet, ["rules.bnet", "tables.bnet"])]
    for state in itertools.product([0, 1], repeat=6):
        expected = [
            evaluate_in_python(rule, dict(zip(network.names, state, strict=True))) for rule in [*rules, "E", "E"]
        ]
        assert [variant.next_state(state).tolist() for variant in variants] == [expected] * 4


@given(st.integers(1, 7), st.floats(0, 1), st.integers(0, 99))
def test_bnet_round_trip_preserves_transitions(k, bias, seed):
    network = BooleanNetwork.random(sensors=2, actuators=1, seed=seed, nodes=12, k=k, bias=bias)
    network.to_bnet("random.bnet")
    imported = BooleanNetwork.from_bnet("random.bnet")
    for state in np.random.default_rng(seed).integers(2, size=(20, 12)):
        np.testing.assert_array_equal(imported.next_state(state), reference.compute_next_state(network.arrays, state))


@pytest.mark.parametrize("header", ["", "targets, factors", "\ufeff# a model\r\n\r\n Targets ,FUNCTIONS # both"])
def test_parser_accepts_header_bom_comments_and_crlf(header):
    network = load_bnet(f"{header}\r\nA,\t!B  # not B\r\n\r\n  B , A\r\n")
    assert (network.names, network.next_state([1, 1]).tolist()) == (["A", "B"], [0, 1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A, B", "several rules"),
        ("B, A, 0.5", "probabilities"),
        ("B, A[-2]", "temporal"),
        ("B, maj(A, A, A)", "functions"),
        ("B, (A", "no '\\)'"),
        ("B, A)", "no '\\('"),
        ("B, A &", "unfinished"),
        ("B,", "unfinished"),
        ("B, A and C", "found 'and'"),
        ("B, __import__('os')", "functions"),
        ("B = A", "a name, a comma and a rule"),
        pytest.param("B, " + "(" * (10**6 + 1), "1,000,000 levels", id="deep"),
    ],
)
def test_syntax_error_reports_line_number(line, message):
    with pytest.raises(InputError, match=f"model.bnet, line 3: .*{message}"):
        load_bnet(f"A, A\n\n{line}")


@pytest.mark.parametrize("header", ["targets, factors,", "targets,factors,,", "targets, factors, probabilities"])
def test_parser_accepts_trailing_commas_and_node_named_probabilities(header):
    network = load_bnet(f"{header}\nA, !probabilities,\n,,\nprobabilities, A , \nB, probabilities")
    assert (network.names, network.next_state([1, 1, 0]).tolist()) == (["A", "probabilities", "B"], [0, 1, 1])


@pytest.mark.parametrize(
    ("prefix", "innermost"), [("((A & B) | ", "A & B"), ("!(!A | !B | !", "A"), ("(A & (B | ", "0")]
)
def test_deeply_nested_rules_load_evaluate_and_export(prefix, innermost):
    text = prefix * 12_000
    network = load_bnet(f"C, {text}{innermost}{')' * (text.count('(') - text.count(')'))}")
    network.to_bnet("copy.bnet")
    for variant in (network, BooleanNetwork.from_bnet("copy.bnet")):
        assert [variant.next_state([0, a, b])[0] for a in (0, 1) for b in (0, 1)] == [0, 0, 0, 1]


def test_rule_above_max_in_degree_evaluates_but_cannot_be_attached():
    network = load_bnet("all, " + " & ".join(f"x{index}" for index in range(40)))
    assert [network.next_state([0, last] + [1] * 39)[0] for last in (0, 1)] == [0, 1]
    with pytest.raises(InputError, match="'all' has 40 inputs"):
        network.attach(sensors=8, actuators=2, seed=0)
    with pytest.raises(InputError, match="attach"):
        network.act([0])


def test_attractors_report_periods_and_basin_fractions():
    table = load_bnet("A, !B & C\nB, A & C\nC, C").attractors(samples=2000).sort_values("period")
    assert table.period.tolist() == [1, 4]
    assert table.share.tolist() == pytest.approx([0.5, 0.5], abs=0.04)
    assert table.states.iloc[1].tolist() == [[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]


def test_attractors_report_unconverged_samples_in_last_row():
    chaotic = BooleanNetwork.random(sensors=0, actuators=1, seed=0, bias=0.5).attractors(3, max_steps=100)
    assert (chaotic.period.isna().tolist(), chaotic.share.tolist()) == ([True], [1])
    # Within one update, only the fixed point repeats: 1 state of 8.
    table = load_bnet("A, !B & C\nB, A & C\nC, C").attractors(samples=2000, max_steps=1)
    assert table.period.isna().tolist() == [False, True]
    assert table.share.tolist() == pytest.approx([1 / 8, 7 / 8], abs=0.03)
    assert [states.shape for states in table.states] == [(1, 3), (0, 3)]
