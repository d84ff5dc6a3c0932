"""The gene layout of Markov Brains (Hintze, Schossau and Bohm, 2019, section 2.2.2).

A genome is a circular sequence of bytes, called sites. A gene consists of a start codon, the input and output counts,
four input addresses, four output addresses, and the gate's parameters. Every field has a fixed offset, and unused sites
are skipped, so that no mutation shifts the reading frame.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot._simd.vectors import count_trailing_zeros, load_vector, movemask
from brinkbot.core.errors import InputError

GATE_TYPES = ("deterministic", "probabilistic", "gp", "neat", "ann", "custom")
DETERMINISTIC, PROBABILISTIC, GP, NEAT, ANN, CUSTOM = range(6)
GATE_FAMILIES = {"cmb": GATE_TYPES[:2], "gp": ("gp",), "neat": ("neat",), "ann": ("ann",), "buffet": GATE_TYPES[:5]}

# The first site of each gate type's start codon. The second site is 255 minus the first.
CODONS = np.array([43, 42, 46, 47, 48, 49], np.uint8)
_MIN_CODON = CODONS.min()
_CODON_RANGE = np.ptp(CODONS) + 1

# Offsets within a gene.
INPUT_COUNT_SITE = 2
OUTPUT_COUNT_SITE = 3
FIRST_INPUT_SITE = 4
FIRST_OUTPUT_SITE = 8
FIRST_PARAMETER_SITE = 12

GENE_LENGTH = FIRST_PARAMETER_SITE + 256  # Sites in the longest gene.
MAX_SITES = 70_000  # Exceeds the length of any genome that mutation can produce.

GP_OPERATIONS = ("constant", "+", "−", "×", "÷", "sin", "cos", "log", "exp")
_GP_ARITY = np.array([0, 2, 2, 2, 2, 1, 1, 1, 1])


class Genome(NamedTuple):
    """The heritable data of one brain. For a population, every array has an additional leading axis.

    The field names are checkpoint keys.
    """

    sites: np.ndarray  # Bytes, followed by at least `GENE_LENGTH` bytes of padding
    length: np.ndarray  # [1]: the number of sites in use
    sensors: np.ndarray  # [input]: the index of the node that the input overwrites
    actuators: np.ndarray  # [output]: the index of the node that the output reads


def create_genome(sites: bytes, sensors: ArrayLike, actuators: ArrayLike) -> Genome:
    """Return a `Genome` with a padded copy of `sites`, and with `sensors` and `actuators` as its node indices."""
    max_length = MAX_SITES - GENE_LENGTH
    if len(sites) > max_length:
        raise InputError(f"genome has {len(sites):,} sites, expected at most {max_length:,}")
    return Genome(
        sites=np.frombuffer(bytearray(sites).ljust(len(sites) + GENE_LENGTH, b"\0"), np.uint8),
        length=np.array([len(sites)]),
        sensors=np.array(sensors, np.uint32).ravel(),
        actuators=np.array(actuators, np.uint32).ravel(),
    )


def create_codon_table(type_names: tuple[str, ...]) -> np.ndarray:
    """Return a table that maps a codon's first byte to its gate type, or to -1 if the type is not in `type_names`."""
    codon_table = np.full(256, -1, np.int8)
    for type_name in type_names:
        gate_type = GATE_TYPES.index(type_name)
        codon_table[CODONS[gate_type]] = gate_type
    return codon_table


@jit
def find_genes(sites: np.ndarray, length: int, codon_table: np.ndarray, is_direct: bool, starts: np.ndarray) -> int:
    """Write the offset of each gene in `sites[:length]` to `starts`, and return the number of genes.

    If `is_direct`, genes are consecutive. Otherwise genes start at any codon, and the padding of `sites` is modified.
    """
    gene_count = 0
    if is_direct:
        for start in range(0, length - GENE_LENGTH + 1, GENE_LENGTH):
            starts[gene_count] = start
            gene_count += codon_table[sites[start]] >= 0
        return gene_count
    padding = sites[length:]
    for site in range(GENE_LENGTH):  # Repeat the first sites, so that a gene that wraps around is contiguous.
        padding[site] = sites[site]
    for block in range(0, length, 32):
        first_sites = load_vector(sites, block)
        codon_mask = movemask(
            (first_sites ^ load_vector(sites, block + 1) == 255) & (first_sites - _MIN_CODON < _CODON_RANGE)
        )
        while codon_mask:
            starts[gene_count] = start = block + count_trailing_zeros(codon_mask)
            gene_count += (codon_table[sites[start]] >= 0) & (start < length)
            codon_mask &= codon_mask - 1
    return gene_count


@jit_inline
def decode_arity(gene: np.ndarray, gate_type: int) -> tuple[int, int]:
    """Return the input count and output count that `gene` encodes for a gate of `gate_type`."""
    if gate_type == GP:
        return _GP_ARITY[gene[FIRST_PARAMETER_SITE] % len(_GP_ARITY)], 1
    if gate_type == NEAT:
        return gene[INPUT_COUNT_SITE] % 2 + 1, 1
    return gene[INPUT_COUNT_SITE] % 4 + 1, gene[OUTPUT_COUNT_SITE] % 4 + 1


@jit_inline
def get_parameter_layout(gate_type: int, input_count: int, output_count: int) -> tuple[int, int, int]:
    """Return the row count, column count and row stride, in sites, of the parameters that a `gate_type` gate uses."""
    if gate_type == DETERMINISTIC:
        return 1 << input_count, output_count, 4
    if gate_type == PROBABILISTIC:
        return 1 << input_count, 1 << output_count, 16
    if gate_type >= ANN:
        return output_count, input_count, 4
    if gate_type == GP:
        return 1, 1 + (input_count == 0), 0  # The operation, and the constant if there is no input.
    return 1, 2 + input_count, 0  # The aggregation, the activation, and one weight per input.


@jit_inline
def decode_weight(site: int) -> float:
    """Map the byte `site` to [-1, 1], such that -1, 0 and 1 are represented exactly."""
    return max(site - 128.0, -127.0) / 127
