"""A reference implementation of Markov Brains, without gate pruning or SIMD, that uses the `math` module."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

GENE_LENGTH = 268
MAX_MAGNITUDE = 1000
GATE_TYPES_BY_CODON = {43: "deterministic", 42: "probabilistic", 46: "gp", 47: "neat", 48: "ann"}


class GpOperation(NamedTuple):
    arity: int
    function: Callable[..., float]


def compute_protected_log(x):
    return math.log(x) if x > 0 else 0


def compute_protected_exp(x):
    return math.exp(min(x, 50))


GP_OPERATIONS = [
    GpOperation(0, lambda constant: constant),
    GpOperation(2, lambda a, b: a + b),
    GpOperation(2, lambda a, b: a - b),
    GpOperation(2, lambda a, b: a * b),
    GpOperation(2, lambda a, b: a / b if b else 0),
    GpOperation(1, math.sin),
    GpOperation(1, math.cos),
    GpOperation(1, compute_protected_log),
    GpOperation(1, compute_protected_exp),
]
AGGREGATIONS = [math.prod, sum, max, min, lambda values: sum(values) / len(values)]
ACTIVATIONS = [
    lambda x: x,
    abs,
    lambda x: min(max(x, -1), 1),
    lambda x: x**2,
    lambda x: x**3,
    compute_protected_exp,
    lambda x: math.exp(-x * x),
    lambda x: max(0, 1 - abs(x)),
    lambda x: 1 / x if x else 0,
    compute_protected_log,
    lambda x: max(0, x),
    lambda x: (1 + math.tanh(x / 2)) / 2,
    math.sin,
    lambda x: np.logaddexp(0, x),
    math.tanh,
]


def clamp(value):
    return min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE)


def decode_weight(site):
    return max(site - 128, -127) / 127


def find_genes(genome, is_direct=False):
    """Return the sites of each gene in the circular `genome`."""
    sites = list(genome) * (2 + GENE_LENGTH // max(1, len(genome)))
    return [
        sites[start : start + GENE_LENGTH]
        for start in range(0, len(genome), GENE_LENGTH if is_direct else 1)
        if sites[start] in GATE_TYPES_BY_CODON and sites[start] + sites[start + 1] == 255
    ]


def decode_arity(gene):
    """Return the input count and output count of `gene`."""
    gate_type = GATE_TYPES_BY_CODON[gene[0]]
    if gate_type == "gp":
        return GP_OPERATIONS[gene[12] % 9].arity, 1
    if gate_type == "neat":
        return gene[2] % 2 + 1, 1
    return gene[2] % 4 + 1, gene[3] % 4 + 1


def compute_table_row(inputs):
    return sum(2**slot for slot, value in enumerate(inputs) if value > 0)


def compute_output_probabilities(gene, inputs):
    """Return the probability of each output pattern of the probabilistic gate `gene`, given `inputs`."""
    _, output_count = decode_arity(gene)
    weights = np.array(gene[12 + 16 * compute_table_row(inputs) :][: 2**output_count], float)
    if not weights.any():
        weights += 1
    return weights / weights.sum()


def evaluate_gate(gene, inputs):
    """Return the outputs of the gate `gene`, which is not probabilistic, for `inputs`."""
    gate_type = GATE_TYPES_BY_CODON[gene[0]]
    parameters = gene[12:]
    _, output_count = decode_arity(gene)
    if gate_type == "deterministic":
        return [parameters[4 * compute_table_row(inputs) + output] % 2 for output in range(output_count)]
    if gate_type == "ann":
        return [
            math.tanh(sum(decode_weight(parameters[4 * output + slot]) * value for slot, value in enumerate(inputs)))
            for output in range(output_count)
        ]
    if gate_type == "gp":
        operands = inputs or [decode_weight(parameters[1])]
        return [clamp(GP_OPERATIONS[parameters[0] % 9].function(*operands))]
    weighted_inputs = [2 * decode_weight(site) * value for site, value in zip(parameters[2:], inputs, strict=False)]
    net_input = clamp(AGGREGATIONS[parameters[0] % 5](weighted_inputs))
    return [clamp(ACTIVATIONS[parameters[1] % 15](net_input))]


def update_nodes(genes, nodes, input_count, output_count, readable_outputs=False, serial=False, sensor_nodes=()):
    """Return the values of `nodes` after one update by `genes`. Gate outputs to `sensor_nodes` are discarded."""
    output_nodes = range(input_count, input_count + output_count)
    readable_nodes = [node for node in range(len(nodes)) if readable_outputs or node not in output_nodes]
    sums = {}
    for gene in genes:
        sources = [readable_nodes[site % len(readable_nodes)] for site in gene[4 : 4 + decode_arity(gene)[0]]]
        outputs = evaluate_gate(gene, [sums.get(node, nodes[node]) if serial else nodes[node] for node in sources])
        for site, output in zip(gene[8:], outputs, strict=False):
            node = input_count + site % (len(nodes) - input_count)
            if node not in sensor_nodes:
                sums[node] = sums.get(node, 0) + output
    return [clamp(sums.get(node, 0)) for node in range(len(nodes))]
