"""Exported C and Lua code, compared with `Controller.act`."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import brinkbot
from brinkbot.controllers.batch import select_rows
from brinkbot.controllers.markov_brain import gates, genes
from brinkbot.controllers.registry import CONTROLLER_TYPES
from brinkbot.core.channels import Channels

from support.exported_code import STRICT_C_FLAGS, run_in_c, run_in_lua, run_in_python, run_lua
from support.helpers import EXAMPLES

SPANS = ((0, 1), None, (-0.3, 7.1), (-2, 2))
CHANNELS = [
    Channels(inputs=8, outputs=3),
    Channels(inputs=4, outputs=2, spans=SPANS, bound=1, updates=3),
    Channels(inputs=4, outputs=3, spans=SPANS, bound=0.7, scaled=True),
    Channels(inputs=4, outputs=2, spans=SPANS, muted=(2,)),
]
UNSAFE_NAMES = ("end", "*/ int x; /*", 'a "quote\\', "]]\nos.exit(3) --[[", "??/", "é<&>", "END", "end\0")


def create_first_controller(controller_type, seed=0):
    arrays = select_rows(controller_type.create_controllers(seed, [0]).arrays, 0)
    return controller_type.controller_class(controller_type, arrays)


def create_controller(type_name, channels, seed=0, **settings):
    return create_first_controller(CONTROLLER_TYPES[type_name].from_settings(settings, channels=channels), seed)


def create_brain(gene_sites, channels, **settings):
    template = create_controller("markov-brain", channels, encoding="direct", **settings)
    sites = gene_sites.astype(np.uint8).tobytes()
    return template.with_arrays(genes.create_genome(sites, template.arrays.sensors, template.arrays.actuators))


def sample_genes(rng, gate_types):
    sites = rng.integers(256, size=(len(gate_types), genes.GENE_LENGTH))
    sites[:, 0] = genes.CODONS[gate_types]
    return sites


def sample_inputs(channels, rng, step_count):
    """Return `step_count` rows of float32 inputs for `channels`, including outliers and quantization thresholds."""
    columns = []
    for span in channels.spans or [None] * channels.inputs:
        if span is None:
            columns.append(rng.integers(2, size=step_count))
        else:
            candidates = [
                rng.uniform(*span, step_count),
                rng.choice(np.linspace(*span, 13), step_count),
                rng.normal(0, 900, step_count),
            ]
            columns.append(np.choose(rng.choice(3, step_count, p=[0.8, 0.15, 0.05]), candidates))
    return np.transpose(columns).astype(np.float32, order="C")


def assert_exports_match(controller, seed=0, step_count=300, flags=STRICT_C_FLAGS):
    """Assert that the C and Lua exports of `controller` match `act`. Return the number of distinct actions."""
    inputs = sample_inputs(controller.channels, np.random.default_rng(seed), step_count)
    expected = run_in_python(controller, seed, inputs)
    np.testing.assert_array_equal(run_in_c(controller, seed, inputs, flags), expected)
    np.testing.assert_array_equal(run_in_lua(controller, seed, inputs), expected)
    return len(np.unique(expected, axis=0))


@pytest.mark.parametrize("channels", CHANNELS)
def test_boolean_network_exports_match_python(channels):
    shapes = [(50, 1, 0.5), (300, 3, 0.1), (300, 3, 0.21), (60, 2, 0.5), (100, 5, 0.5)]
    networks = [
        create_controller("boolean-network", channels, k, nodes=nodes, k=k, bias=bias) for nodes, k, bias in shapes
    ]
    assert max(map(assert_exports_match, networks)) >= 4


@pytest.mark.parametrize("channels", CHANNELS)
def test_neural_network_exports_match_python(channels):
    shapes = [(0, False), (0, True), (1, True), (11, False), (11, True)]
    networks = [
        create_controller("neural-network", channels, hidden=hidden, recurrent=recurrent)
        for hidden, recurrent in shapes
    ]
    assert max(map(assert_exports_match, networks)) >= 3


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("channels", CHANNELS)
def test_markov_brain_exports_match_python_for_all_gate_types(channels, serial):
    rng = np.random.default_rng(channels.inputs + channels.outputs + serial)
    brains = [
        create_brain(sample_genes(rng, np.arange(count) % 5), channels, serial=serial, readable_outputs=count > 10)
        for count in (0, 5, 10, 25)
    ]
    assert {gate["kind"] for gate in brains[-1].circuit()} == set(genes.GATE_TYPES[:5])
    assert max(assert_exports_match(brain, seed=2**63 - 1 - index) for index, brain in enumerate(brains)) >= 2


def test_gate_operations_round_identically_with_fp_contraction_enabled():
    """Each gate writes a separate output, and `bound` is large enough not to clip it."""
    gate_specs = [(genes.GP, operation, 200) for operation in range(len(genes.GP_OPERATIONS))] + [(genes.ANN, 1, 250)]
    gate_specs += [(genes.NEAT, index % len(gates.AGGREGATIONS), index) for index in range(len(gates.ACTIVATIONS))]
    sites = sample_genes(np.random.default_rng(0), [gate_type for gate_type, *_ in gate_specs])
    sites[:, genes.INPUT_COUNT_SITE] = 1
    sites[:, genes.OUTPUT_COUNT_SITE] = 0
    sites[:, genes.FIRST_OUTPUT_SITE] = range(len(sites))
    sites[:, genes.FIRST_INPUT_SITE : genes.FIRST_INPUT_SITE + 2] = 0, 1
    sites[:, genes.FIRST_PARAMETER_SITE : genes.FIRST_PARAMETER_SITE + 2] = [
        parameters for _, *parameters in gate_specs
    ]
    brain = create_brain(sites, Channels(inputs=2, outputs=len(sites), spans=((-6, 6), (-3, 3)), bound=1024), hidden=0)
    assert len({gate["operation"] for gate in brain.circuit()}) == len(sites)
    assert assert_exports_match(brain, step_count=2000, flags=["-O2", "-march=native", "-ffp-contract=fast"]) > 1900


def test_probabilistic_gates_depend_on_seed():
    brain = create_brain(sample_genes(np.random.default_rng(0), [genes.PROBABILISTIC] * 6), CHANNELS[0])
    inputs = np.zeros((50, 8))
    assert (run_in_c(brain, 1, inputs) != run_in_c(brain, 2, inputs)).any()
    np.testing.assert_array_equal(run_in_c(brain, 2**63 + 5, inputs), run_in_python(brain, 2**63 + 5, inputs))


def test_export_uses_initial_state_after_act():
    network = create_controller("boolean-network", CHANNELS[0], nodes=50, bias=0.5)
    initial_source = network.to_c()
    network.act([1] * 8)
    assert network.to_c() == initial_source


def test_export_prunes_frozen_and_irrelevant_nodes():
    rules = "a, b & c\nb, !a | d\nc, 1\nd, d\nunused, !unused\n"
    Path("rules.bnet").write_text(rules)
    network = brinkbot.load_controller("rules.bnet").attach(sensors=1, actuators=1, seed=0)
    network.arrays.sensors[0] = 3
    network.arrays.actuators[0] = 0
    network.arrays.state[2] = 1
    network.arrays.actuator_tables[0] = 0b1000
    network.refresh()
    assert "pruned to 3" in network.to_c()
    assert "unused" not in network.to_c() + network.to_lua()
    assert assert_exports_match(network) == 2


def test_chaotic_network_of_1000_nodes_fits_microcontroller_memory():
    network = create_controller("boolean-network", Channels(inputs=18, outputs=3), nodes=1000, bias=0.5)
    Path("network.c").write_text(network.to_c() + "controller_state state;\n")
    subprocess.run(["gcc", *STRICT_C_FLAGS, "-fno-common", "-c", "network.c"], check=True)
    text_size, data_size, bss_size = map(int, subprocess.check_output(["size", "network.o"]).split()[6:9])
    assert 5000 < text_size < 16_000
    assert data_size + bss_size < 1000


@pytest.mark.parametrize("type_name", ["boolean-network", "markov-brain", "neural-network"])
def test_channel_names_are_escaped(type_name):
    controller = create_controller(
        type_name,
        Channels(
            inputs=len(UNSAFE_NAMES), outputs=len(UNSAFE_NAMES), input_names=UNSAFE_NAMES, output_names=UNSAFE_NAMES
        ),
    )
    assert_exports_match(controller, step_count=20)
    Path("list_inputs.lua").write_text('io.write(table.concat(dofile("controller.lua").inputs, "|"))')
    assert run_lua("list_inputs.lua").decode() == "|".join(UNSAFE_NAMES)


def test_node_names_are_escaped():
    unnamed = create_controller("boolean-network", Channels(inputs=2, outputs=2), nodes=len(UNSAFE_NAMES), bias=0.5)
    network = unnamed.kind.controller_class(
        unnamed.kind.model_copy(update={"node_names": UNSAFE_NAMES}), unnamed.arrays
    )
    assert "int x" in network.to_c()
    assert assert_exports_match(network) > 1


def test_export_rejects_user_defined_gate_only_if_brain_uses_it():
    gate_setting = f"ann+{EXAMPLES}/threshold_gate.py:Unit"
    user_brain, built_in_brain = (
        brinkbot.MarkovBrain.from_genome(
            sites.astype(np.uint8).tobytes(), inputs=2, outputs=2, hidden=0, gates=gate_setting, encoding="direct"
        )
        for sites in (sample_genes(np.random.default_rng(0), [gate_type]) for gate_type in (genes.CUSTOM, genes.ANN))
    )
    with pytest.raises(brinkbot.InputError, match="a user-defined gate"):
        user_brain.to_c()
    assert "ann gate" in built_in_brain.to_lua()


def test_export_prunes_hidden_units_without_path_to_output():
    network = create_controller("neural-network", CHANNELS[1], hidden=4, recurrent=True)
    hidden_layer = network.arrays.parameters[:36].reshape(9, 4)
    output_layer = network.arrays.parameters[36:46].reshape(5, 2)
    output_layer[2:] = 0  # Only unit 0 connects to the outputs.
    hidden_layer[7:, :2] = 0  # Units 2 and 3 connect to neither unit 0 nor unit 1.
    network.refresh()
    assert "2 hidden units" in network.to_lua()
    assert assert_exports_match(network) > 100


def test_export_of_user_defined_type_requires_describe():
    source = (EXAMPLES / "braitenberg.py").read_text()
    Path("no_describe.py").write_text(source[: source.index("    def describe")])
    exportable_type, unexportable_type = (
        brinkbot.read_study({"controller": f"{file}:Vehicles"}).cells[0].components.controller_factory.controller_type
        for file in (EXAMPLES / "braitenberg.py", "no_describe.py")
    )
    assert assert_exports_match(create_first_controller(exportable_type)) > 1
    with pytest.raises(brinkbot.InputError, match=r"no_describe\.py:Vehicles.*no method 'describe'"):
        create_first_controller(unexportable_type).to_c()
