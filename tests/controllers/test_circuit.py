"""Tests of the tables and weights in `MarkovBrain.circuit`, against the reference implementation."""

import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from brinkbot import MarkovBrain

from support import reference_markov_brain as reference

INPUT_COUNT, OUTPUT_COUNT, HIDDEN_COUNT = 3, 1, 12
GP_OPERATIONS = ("constant", "+", "−", "×", "÷", "sin", "cos", "log", "exp")


def create_genes(rng):
    genes = rng.integers(256, size=(8, reference.GENE_LENGTH))
    genes[:, 0] = rng.choice(list(reference.GATE_TYPES_BY_CODON), len(genes))
    genes[:, 1] = 255 - genes[:, 0]
    genes[:, 12:28] *= rng.random((len(genes), 1)) < 0.7  # A probabilistic gate's row of zeros is uniform.
    return genes


def list_output_nodes(gene):
    return [INPUT_COUNT + site % (OUTPUT_COUNT + HIDDEN_COUNT) for site in gene[8:][: reference.decode_arity(gene)[1]]]


def assert_gate_matches_gene(gate, gene, slots, rng):
    """Assert that the parameters of `gate` give the outputs `slots` of `gene`."""
    patterns = [[row >> slot & 1 for slot in range(len(gate["reads"]))] for row in range(2 ** len(gate["reads"]))]
    inputs = rng.uniform(-1, 1, len(gate["reads"]))
    if gate["kind"] == "deterministic":
        assert gate["table"] == [[reference.evaluate_gate(gene, row)[slot] for slot in slots] for row in patterns]
    elif gate["kind"] == "probabilistic":
        expected = np.zeros((len(patterns), 2 ** len(slots)))
        for row, pattern in enumerate(patterns):
            for outputs, probability in enumerate(reference.compute_output_probabilities(gene, pattern)):
                expected[row, sum((outputs >> slot & 1) << bit for bit, slot in enumerate(slots))] += probability
        np.testing.assert_allclose(gate["table"], expected)
    elif gate["kind"] == "ann":
        expected = np.take(reference.evaluate_gate(gene, inputs), slots)
        np.testing.assert_allclose(np.tanh(inputs @ gate["weights"]), expected, atol=1e-6)
    elif gate["kind"] == "neat":
        expected = [[2 * reference.decode_weight(site)] for site in gene[14:][: len(inputs)]]
        np.testing.assert_allclose(gate["weights"], expected, atol=1e-6)
    elif gate["operation"] == "constant":
        np.testing.assert_allclose(gate["constant"], reference.evaluate_gate(gene, []), atol=1e-6)
    else:
        assert gate["operation"] == GP_OPERATIONS[gene[12] % 9]
        assert [gate["table"], gate["weights"], gate["constant"]] == [None] * 3


@given(st.integers(0, 2**32))
def test_circuit_has_the_parameters_of_the_live_genes(seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        genes = create_genes(rng)
        settings = {"hidden": HIDDEN_COUNT, "gates": "buffet", "encoding": "direct"}
        genome = genes.astype(np.uint8).tobytes()
        circuit = MarkovBrain.from_genome(genome, inputs=INPUT_COUNT, outputs=OUTPUT_COUNT, **settings).circuit()
        assert json.loads(json.dumps(circuit)) == circuit
        live_nodes = {INPUT_COUNT}.union(*(gate["reads"] for gate in circuit))
        live_genes = [gene for gene in genes.tolist() if live_nodes.intersection(list_output_nodes(gene))]
        for gate, gene in zip(circuit, live_genes, strict=True):
            slots = [slot for slot, node in enumerate(list_output_nodes(gene)) if node in live_nodes]
            assert gate["writes"] == [list_output_nodes(gene)[slot] for slot in slots]
            assert_gate_matches_gene(gate, gene, slots, rng)


@given(st.integers(0, 2**32))
def test_circuit_omits_outputs_to_the_nodes_of_moved_sensors(seed):
    rng = np.random.default_rng(seed)
    genes = create_genes(rng)
    settings = {"hidden": 3, "gates": "buffet", "encoding": "direct"}
    brain = MarkovBrain.from_genome(genes.astype(np.uint8).tobytes(), inputs=INPUT_COUNT, outputs=1, **settings)
    brain.arrays.sensors[:] = [4, 5, 6]
    brain.refresh()
    for gate in brain.circuit():
        assert min(gate["writes"]) >= INPUT_COUNT
        if gate["table"]:
            output_count = len(gate["writes"])
            column_count = output_count if gate["kind"] == "deterministic" else 2**output_count
            assert np.shape(gate["table"]) == (2 ** len(gate["reads"]), column_count)
