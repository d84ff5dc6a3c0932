"""State machines, compared with a naive implementation, with ARGoS's wheel commands and with their exports."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import brinkbot
from brinkbot import StateMachine
from brinkbot.controllers.batch import select_rows
from brinkbot.controllers.export import maths
from brinkbot.controllers.export.description import OUTPUTS, Block, Description, input_term
from brinkbot.controllers.state_machine import policy
from brinkbot.controllers.state_machine.config import StateMachineConfig
from brinkbot.controllers.state_machine.policy import CHANNELS
from brinkbot.core.channels import Channels
from brinkbot.core.rng import create_rng_states

from support.exported_code import run_in_c, run_in_lua, run_in_python
from support.reference_state_machine import ReferenceMachine, create_observation
from support.worlds import load_argos_recording

REST_ON_BLACK = (
    "--nstates 2 --s0 0 --rwm0 8 --n0 1 --n0x0 0 --c0x0 0 --p0x0 0.8 --s1 1 --n1 1 --n1x0 0 --c1x0 1 --p1x0 0.1"
)
ALL_CONDITIONS = (
    "--nstates 4 --s0 0 --rwm0 9 --n0 4 --n0x0 0 --c0x0 0 --p0x0 0.9 --n0x1 1 --c0x1 5 --p0x1 0.3 "
    "--n0x2 2 --c0x2 3 --p0x2 3 --w0x2 0.7 --n0x3 2 --c0x3 2 --p0x3 0.5 "
    "--s1 4 --att1 2.9 --n1 2 --n1x0 0 --c1x0 4 --p1x0 2 --w1x0 1.25 --n1x1 1 --c1x1 1 --p1x1 0.6 "
    "--s2 5 --rep2 3.5 --n2 2 --n2x0 2 --c2x0 5 --p2x0 1 --n2x1 0 --c2x1 5 --p2x1 0.5 "
    "--s3 3 --n3 1 --n3x0 1 --c3x0 5 --p3x0 0.4125"
)


def sample_readings(rng, step_count):
    """Return the arguments of `create_observation` for each of `step_count` steps."""
    vectors = rng.choice([0, 0.05, 1], (3, step_count)) * (rng.normal(size=(3, step_count, 2)) @ [1, 1j])
    floors, counts = rng.integers(3, size=step_count), rng.geometric(0.3, step_count).clip(max=18) - 1
    return list(zip(vectors[0], vectors[1], floors, counts, vectors[2], strict=True))


def sample_observations(seed, step_count):
    return np.array([create_observation(*row) for row in sample_readings(np.random.default_rng(seed), step_count)])


def create_random_machine(seed):
    controller_type = StateMachineConfig()
    return StateMachine(controller_type, select_rows(controller_type.create_controllers(seed, [0]).arrays, 0))


def run_step(machine, observation):
    """Return the commands of `machine` for `observation`, and the state that computed them."""
    return machine.act(observation), int(machine.state[0])


@given(st.integers(0, 999))
def test_deterministic_machine_matches_reference_in_every_step(seed):
    rng = np.random.default_rng(seed)
    state_count = rng.integers(2, 5)
    text = f"--nstates {state_count}"
    for state in range(state_count):
        behavior = rng.integers(6)
        parameter = {0: f"--rwm{state} 2", 4: f"--att{state} 3.9", 5: f"--rep{state} 2.5"}.get(behavior, "")
        text += f" --s{state} {behavior} {parameter} --n{state} 2"
        for index, floor in enumerate(rng.permutation(3)[:2]):
            suffix = f"{state}x{index}"
            text += f" --n{suffix} {rng.integers(state_count - 1)} --c{suffix} {floor} --p{suffix} {rng.integers(2)}"
    machine, reference = StateMachine.from_automode(text), ReferenceMachine(text, rng)
    for readings in sample_readings(rng, 60):
        commands, state = run_step(machine, create_observation(*readings))
        assert state == reference.state
        assert commands == pytest.approx(reference.step(*readings), abs=1e-5)


def test_transition_frequencies_match_reference():
    rng = np.random.default_rng(0)
    machine, reference = StateMachine.from_automode(ALL_CONDITIONS), ReferenceMachine(ALL_CONDITIONS, rng)
    readings = [{"floor": floor, "neighbor_count": count} for floor in range(3) for count in (0, 2, 5)]
    observations = [create_observation(**values) for values in readings]
    sequence = np.repeat(rng.integers(len(readings), size=1000), 20)
    actual_states, expected_states = [], []
    for index in sequence:
        actual_states.append(run_step(machine, observations[index])[1])
        expected_states.append(reference.state)
        reference.step(**readings[index])
    counts = np.zeros((len(readings), 4, 2, 4))  # [reading, source, implementation, target]
    for implementation, states in enumerate((actual_states, expected_states)):
        np.add.at(counts, (sequence[:-1], states[:-1], implementation, states[1:]), 1)
    tables = [table[:, table.any(axis=0)] for table in counts.reshape(-1, 2, 4) if table.sum(axis=1).min() > 50]
    assert len(tables) > 25
    assert min(stats.chi2_contingency(table).pvalue for table in tables) > 0.001 / len(tables)


@pytest.mark.parametrize("midpoint", range(1, 11))
def test_steep_count_condition_fires_only_above_its_midpoint(midpoint):
    machine = StateMachine.from_automode(
        f"--nstates 2 --s0 1 --n0 1 --n0x0 0 --c0x0 3 --p0x0 {midpoint} --w0x0 20 "
        "--s1 2 --n1 1 --n1x0 0 --c1x0 5 --p1x0 0"
    )
    for count in set(range(25)) - {midpoint}:
        actions = run_in_python(machine, count, [create_observation(neighbor_count=count)] * 3)
        assert actions[:, 0].tolist() == [0, 0, count > midpoint]


def test_neighbor_count_is_recovered_from_its_density():
    densities = np.tanh(np.arange(40) / 2).astype(np.float32)
    assert list(map(policy._count_neighbors, densities)) == [min(count, 17) for count in range(40)]
    assert list(map(policy._count_neighbors, np.float32([-1000, 1000]))) == [0, 17]


def test_spin_lengths_are_uniform_with_a_minimum_of_one():
    machine = StateMachine.from_automode("--nstates 1 --s0 0 --rwm0 5")
    actions = run_in_python(machine, 0, [create_observation(proximity=0.2 - 0.1j)] * 10_000)
    assert set(map(tuple, actions.tolist())) == {(1, 1), (-1, 1)}
    spin_lengths = np.diff(np.flatnonzero(actions[:, 0] == 1)) - 1
    assert np.bincount(spin_lengths) / len(spin_lengths) == pytest.approx([0, 0.4, 0.2, 0.2, 0.2], abs=0.03)


def test_leaving_exploration_cancels_its_spin():
    machine = StateMachine.from_automode(
        "--nstates 2 --s0 0 --rwm0 100 --n0 1 --n0x0 0 --c0x0 5 --p0x0 1 --s1 1 --n1 1 --n1x0 0 --c1x0 5 --p1x0 1"
    )
    actions = run_in_python(machine, 0, [create_observation(proximity=0.5 + 0.1j)] * 12)
    assert actions.tolist() == [[1, 1], [1, -1], [0, 0], [0, 0]] * 3


def test_wheel_commands_match_argos():
    columns = load_argos_recording(
        "argos-epuck-trace-shelter", "proximity", "light", "behaviour", "wheel", "neighbours"
    )
    proximity, light, behaviors, wheel_commands, packets = columns
    directions = np.exp(1j * np.radians([17, 50, 90, 150, 210, 270, 310, 343]))
    proximity_vectors, light_vectors = proximity @ directions, light @ directions
    proximity_vectors /= np.maximum(abs(proximity_vectors), 1)
    light_vectors = np.exp(1j * np.angle(light_vectors)) * (light.max(axis=-1) > 0.2)
    packet_sums = np.zeros_like(light_vectors)
    for index, text in np.ndenumerate(packets[..., 0]):
        _, distances, bearings = np.array(text.replace(":", " ").split(), float).reshape(-1, 3).T
        packet_sums[index] = (np.exp(1j * bearings) / (1 + distances)).sum()
    for behavior, parameter in {1: "", 2: "", 3: "", 4: "--att0 4.85", 5: "--rep0 2.5"}.items():
        machine = StateMachine.from_automode(f"--nstates 1 --s0 {behavior} {parameter}")
        for step, robot in np.argwhere(behaviors[..., 0] == behavior):
            neighbors = packet_sums[max(step - 10, 0) : step + 1, robot].sum()
            inputs = create_observation(proximity_vectors[step, robot], light_vectors[step, robot], neighbors=neighbors)
            assert 12 * machine.act(inputs) == pytest.approx(wheel_commands[step, robot], abs=0.05)
    assert set(behaviors.flat) >= {2, 3, 4, 5}


@pytest.mark.parametrize("source", [ALL_CONDITIONS, "--nstates 1 --s0 1", "--nstates 1 --s0 2", 3, 4])
def test_exports_match_python(source):
    machine = StateMachine.from_automode(source) if isinstance(source, str) else create_random_machine(source)
    inputs = sample_observations(0, 400)
    inputs[::50] *= 5000
    expected = run_in_python(machine, 12345, inputs)
    np.testing.assert_array_equal(run_in_c(machine, 12345, inputs), expected)
    np.testing.assert_array_equal(run_in_lua(machine, 12345, inputs), expected)


def test_exported_square_root_is_correctly_rounded():
    class SquareRoot(StateMachine):
        def _create_description(self):
            assignments = [(OUTPUTS[channel], maths.sqrt(input_term(CHANNELS, channel))) for channel in range(2)]
            return Description("Square roots", CHANNELS, [], [], [Block("Roots", assignments)])

    inputs = np.exp(np.random.default_rng(0).uniform(-9, 6.9, (100_000, 15))).astype(np.float32)
    actual = run_in_c(SquareRoot.from_automode(REST_ON_BLACK), 0, inputs)
    np.testing.assert_array_equal(actual, np.sqrt(inputs[:, :2]))


@given(st.integers(0, 999))
def test_unused_inputs_have_no_effect(seed):
    machine = create_random_machine(seed)
    mask = machine.kind.get_used_inputs(machine.as_batch(), 0) >> np.arange(15) & 1
    inputs = sample_observations(seed, 50)
    np.testing.assert_array_equal(run_in_python(machine, seed, inputs * mask), run_in_python(machine, seed, inputs))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--nstates 1 --s0 1", 0),
        ("--nstates 1 --s0 5 --rep0 1", 0b011110000001111),
        (REST_ON_BLACK, 0b000000100001111),
        (REST_ON_BLACK.replace("--s1 1", "--s1 2").replace("0.8", "0"), 0b000000000001111),
        (ALL_CONDITIONS, 0b011111111111111),
    ],
)
def test_used_inputs_are_those_of_reachable_states(text, expected):
    machine = StateMachine.from_automode(text)
    assert machine.kind.get_used_inputs(machine.as_batch(), 0) == expected


@given(st.integers(0, 999), st.integers(1, 4))
def test_variation_yields_valid_machines_with_two_decimals(seed, max_states):
    controller_type = StateMachineConfig(max_states=max_states)
    mutation = controller_type.Mutation(kind=controller_type, edit_count=4)
    machines, rng_states = controller_type.create_controllers(seed, range(4)), create_rng_states(seed, "", range(4))
    for _ in range(2):
        offspring = controller_type.create_offspring(machines, np.arange(4), np.array([1, 2, 3, 3]), rng_states)
        np.testing.assert_array_equal(offspring.genes[3], machines.arrays.genes[3])
        controller_type.validate_batch(offspring, offspring)
        machines = machines.with_arrays(offspring)
        mutation.vary(machines, rng_states)
        controller_type.validate_batch(machines.arrays, offspring)
        for index in range(4):
            assert int(re.search(r"--nstates (\d)", machines.to_json(index))[1]) <= max_states
            assert not re.search(r"\.\d{3}", machines.to_json(index))


@pytest.mark.parametrize("text", [REST_ON_BLACK, ALL_CONDITIONS, "--nstates 1 --s0 5 --rep0 4.4"])
def test_text_json_and_pickle_round_trip(text):
    machine, inputs = StateMachine.from_automode(text), sample_observations(0, 40)
    run_in_python(machine, 0, inputs)
    Path("machine.json").write_text(machine.to_json())
    copies = brinkbot.load_controller("machine.json"), pickle.loads(pickle.dumps(machine))
    expected = [machine.act(row).tolist() for row in inputs]
    for copy in copies:
        assert copy.to_automode() == text
        assert [copy.act(row).tolist() for row in inputs] == expected


@pytest.mark.parametrize(
    "text",
    [
        f"--fsm-config {REST_ON_BLACK}",
        f'"{REST_ON_BLACK}"\n',
        f"--fsm-config='{REST_ON_BLACK}'",
        f"\u201c{REST_ON_BLACK.replace('--', '\u2013')}\u201d",
        f"$ automode_main -c xor.argos --seed 1 --fsm-config {REST_ON_BLACK.replace(' --', ' \\\r\n\t--')}",
        f'<params readable="false"\n fsm-config="{REST_ON_BLACK}" />',
        f"# Best configurations as commandlines\n4711  {REST_ON_BLACK}",
        REST_ON_BLACK.replace("0.8", ".80").replace("--rwm0 8", "--rwm0=8.0"),
    ],
)
def test_pasted_text_loads(text):
    Path("machine.txt").write_text(text, "utf-8")
    for machine in (StateMachine.from_automode(text), brinkbot.load_controller("machine.txt")):
        assert machine.to_automode() == REST_ON_BLACK


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("--rwm0 8", "--rwm0 8 --vel0 3", "'--vel0' after --rwm0 is not a known flag"),
        ("--rwm0 8", "", "--rwm0 is missing; its value should be an integer from 1 to 100"),
        ("--rwm0 8", "--rwm0", "--rwm0 has no value"),
        (" 0.1", "", "--p1x0 has no value"),
        ("--rwm0 8", "--rwm0 8.5", "--rwm0 8.5: should be an integer from 1 to 100"),
        ("--rwm0 8", "--rwm0 8 --att0 2", "--att0 is unused"),
        ("--rwm0 8", "--rwm0 8 --rwm0 9", "--rwm0 occurs twice"),
        ("--nstates 2", "--nstates 5", "--nstates 5: should be an integer from 1 to 4"),
        ("--nstates 2", "--nstates 1", "--n0 is unused"),
        ("--nstates 2", "", "--nstates is missing"),
        ("--n0x0 0", "--n0x0 1", "--n0x0 1: should be 0"),
        ("--n0 1", "--n0 2", "--n0x1 is missing"),
        ("--s1 1", "--s1 6", "--s1 6: should be an integer from 0 to 5"),
        ("--c0x0 0 --p0x0 0.8", "--c0x0 3 --p0x0 2", "--w0x0 is missing"),
        ("0.8", "0,8", "--p0x0 0,8: should be a number from 0 to 1"),
        ("0.8", "nan", "--p0x0 nan: should be"),
    ],
)
def test_invalid_text_names_the_flag(old, new, message):
    Path("machine.txt").write_text(REST_ON_BLACK.replace(old, new))
    with pytest.raises(brinkbot.InputError, match=f"^machine.txt: {re.escape(message)}"):
        brinkbot.load_controller("machine.txt")


def test_edited_genes_apply_after_refresh_and_are_refused_before():
    machine = StateMachine.from_automode("--nstates 1 --s0 2")
    machine.arrays.genes[0, 0] = 1
    with pytest.raises(ValueError, match="call refresh"):
        machine.kind.validate_controller(machine.arrays)
    machine.refresh()
    assert machine.act(create_observation()).tolist() == [0, 0]


def test_ablations_stop_a_state_or_disable_a_transition():
    ablations = StateMachine.from_automode(REST_ON_BLACK).knock_outs()
    assert {(piece, name): copy.to_automode() for piece, name, copy in ablations if piece != "sensor"} == {
        ("state", "0: exploration"): REST_ON_BLACK.replace("--s0 0 --rwm0 8", "--s0 1"),
        ("transition", "0x0: black floor"): REST_ON_BLACK.replace("0 --p0x0 0.8", "5 --p0x0 0"),
        ("transition", "1x0: grey floor"): REST_ON_BLACK.replace("1 --p1x0 0.1", "5 --p1x0 0"),
    }


@pytest.mark.parametrize(
    "changes",
    [{"input_names": ()}, {"outputs": 3, "output_names": ()}, {"bound": None}, {"scaled": True}, {"updates": 2}],
)
def test_other_channels_are_refused(changes):
    with pytest.raises(brinkbot.InputError, match=r'set observation = "rm1\.2"'):
        StateMachineConfig.from_settings({}, channels=Channels(**CHANNELS.model_dump() | changes))


def test_task_without_reference_model_is_refused():
    message = r'needs the inputs of .* set observation = "rm1\.2"'
    with pytest.raises(brinkbot.InputError, match=f"^controller = 'state-machine': {message}"):
        brinkbot.read_study({"controller": "state-machine"})
    with pytest.raises(brinkbot.InputError, match=f"^the controller {message}"):
        brinkbot.Problem({"task": "homing"}, workers=1).evaluate(StateMachine.from_automode(REST_ON_BLACK))
