"""The mutation operator of Markov Brains (Hintze, Schossau and Bohm, 2019, sections 2.2.2 and 2.2.3).

The genetic encoding mutates sites regardless of gene boundaries, and the direct encoding mutates gates. Genomes are
modified in place.
"""

import functools
from typing import Annotated, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot._simd.vectors import copy_array
from brinkbot.controllers.batch import Controllers, pad_columns
from brinkbot.controllers.markov_brain import genes
from brinkbot.controllers.markov_brain.encodings import (
    MAX_DIRECT_GATES,
    MAX_GENETIC_LENGTH,
    MAX_GROWTH,
    MIN_GENETIC_LENGTH,
    MUTATION_PADDING,
    fill_random_sites,
    get_enabled_codons,
    write_random_codon,
)
from brinkbot.controllers.markov_brain.genes import GENE_LENGTH
from brinkbot.controllers.variation.base import Variation
from brinkbot.core.config import ActiveIf
from brinkbot.core.portable_math import log1p
from brinkbot.core.rng import RngState, below, sample_geometric, sample_geometric_from_log, uniform
from brinkbot.core.validation import Fraction, require_range

# Lengths of a duplicated or deleted segment, in sites.
_MIN_SEGMENT_LENGTH = 128
_MAX_SEGMENT_LENGTH = 512

_IF_GENETIC = ActiveIf(lambda mutation: mutation.kind.encoding == "genetic")
_IF_DIRECT = ActiveIf(lambda mutation: mutation.kind.encoding == "direct")


class MutationRates(NamedTuple):
    """The settings of `BrainMutation`, in a form that compiled code accepts."""

    # Genetic encoding, per site
    point_rate: float
    copy_rate: float
    delete_rate: float
    # Direct encoding, per brain
    add_gate_rate: float
    copy_gate_rate: float
    remove_gate_rate: float
    # Direct encoding, per gate
    wire_rate: float
    parameter_rate: float


class BrainMutation(Variation):
    """Mutation of Markov Brain genomes in either encoding."""

    point_rate: Annotated[Fraction, _IF_GENETIC] = 0.005
    """Genetic encoding: per-site probability of a point mutation."""
    copy_rate: Annotated[float, require_range(0, 0.01), _IF_GENETIC] = 0.00002
    """Genetic encoding: per-site probability of duplicating a segment."""
    delete_rate: Annotated[float, require_range(0, 0.01), _IF_GENETIC] = 0.00002
    """Genetic encoding: per-site probability of deleting a segment."""
    add_gate_rate: Annotated[Fraction, _IF_DIRECT] = 0.2
    """Direct encoding: per-brain probability of adding a random gate."""
    copy_gate_rate: Annotated[Fraction, _IF_DIRECT] = 0.1
    """Direct encoding: per-brain probability of duplicating a gate."""
    remove_gate_rate: Annotated[Fraction, _IF_DIRECT] = 0.3
    """Direct encoding: per-brain probability of removing a gate."""
    wire_rate: Annotated[Fraction, _IF_DIRECT] = 0.04
    """Direct encoding: per-gate probability of rewiring one connection."""
    parameter_rate: Annotated[Fraction, _IF_DIRECT] = 0.15
    """Direct encoding: per-gate probability of resampling one parameter."""

    @functools.cached_property
    def _rates(self) -> MutationRates:
        return MutationRates(*(getattr(self, name) for name in MutationRates._fields))

    def vary(self, controllers: Controllers, rng_states: np.ndarray) -> None:
        config = self.kind.decoder_config
        lengths = controllers.arrays.length
        sites = pad_columns(controllers.arrays.sites, lengths.max(initial=0) + MUTATION_PADDING)
        if sites is not controllers.arrays.sites:
            controllers.arrays = controllers.arrays._replace(sites=sites)
        if config.is_direct:
            codons = get_enabled_codons(config)
            _mutate_direct_genomes(sites, lengths, config.codon_table, codons, self._rates, rng_states)
        else:
            _mutate_genetic_genomes(sites, lengths, np.empty(_MAX_SEGMENT_LENGTH, np.uint8), self._rates, rng_states)


@jit
def _mutate_direct_genomes(
    sites: np.ndarray,
    lengths: np.ndarray,
    codon_table: np.ndarray,
    codons: np.ndarray,
    rates: MutationRates,
    rng_states: np.ndarray,
) -> None:
    for index, rng_state in enumerate(rng_states):
        lengths[index, 0] = _mutate_gates(sites[index], lengths[index, 0], codon_table, codons, rates, rng_state)


@jit
def _mutate_genetic_genomes(
    sites: np.ndarray, lengths: np.ndarray, scratch: np.ndarray, rates: MutationRates, rng_states: np.ndarray
) -> None:
    for index, rng_state in enumerate(rng_states):
        lengths[index, 0] = _mutate_sites(sites[index], lengths[index, 0], scratch, rates, rng_state)


@jit_inline
def _mutate_sites(
    sites: np.ndarray, length: int, scratch: np.ndarray, rates: MutationRates, rng_state: RngState
) -> int:
    """Apply point mutations, duplications and deletions to `sites[:length]`, and return the new length."""
    initial_length = length
    log_failure_probability = log1p(-rates.point_rate)
    site = sample_geometric_from_log(rng_state, log_failure_probability)
    while site < length:
        sites[site] = below(rng_state, 256)
        site += 1 + sample_geometric_from_log(rng_state, log_failure_probability)
    for _ in range(_sample_binomial(initial_length, rates.copy_rate, rng_state)):
        segment_length = _sample_segment_length(rng_state)
        if segment_length <= length <= min(MAX_GENETIC_LENGTH, initial_length + MAX_GROWTH) - segment_length:
            source = below(rng_state, length - segment_length + 1)
            destination = below(rng_state, length + 1)
            copy_array(sites[source : source + segment_length], scratch)
            copy_array(sites[destination:length], sites[destination + segment_length :])
            copy_array(scratch[:segment_length], sites[destination:])
            length += segment_length
    for _ in range(_sample_binomial(initial_length, rates.delete_rate, rng_state)):
        segment_length = _sample_segment_length(rng_state)
        if length - segment_length >= MIN_GENETIC_LENGTH:
            length = _delete_segment(sites, length, below(rng_state, length - segment_length + 1), segment_length)
    return length


@jit_inline
def _sample_segment_length(rng_state: RngState) -> int:
    return _MIN_SEGMENT_LENGTH + below(rng_state, _MAX_SEGMENT_LENGTH - _MIN_SEGMENT_LENGTH + 1)


@jit_inline
def _sample_binomial(trial_count: int, probability: float, rng_state: RngState) -> int:
    """Return the number of successes in `trial_count` trials with success `probability`, by geometric skipping."""
    success_count = 0
    position = sample_geometric(rng_state, probability)
    while position < trial_count:
        success_count += 1
        position = position + 1 + sample_geometric(rng_state, probability)
    return success_count


@jit_inline
def _delete_segment(sites: np.ndarray, length: int, start: int, segment_length: int) -> int:
    """Delete `segment_length` sites at `start` from `sites[:length]`, and return the new length."""
    copy_array(sites[start + segment_length : length], sites[start:])
    return length - segment_length


@jit_inline
def _mutate_gates(
    sites: np.ndarray,
    length: int,
    codon_table: np.ndarray,
    codons: np.ndarray,
    rates: MutationRates,
    rng_state: RngState,
) -> int:
    """Remove, duplicate, add and modify gates in the directly encoded `sites[:length]`, and return the new length."""
    if uniform(rng_state) < rates.remove_gate_rate and length:
        length = _delete_segment(sites, length, GENE_LENGTH * below(rng_state, length // GENE_LENGTH), GENE_LENGTH)
    if uniform(rng_state) < rates.copy_gate_rate and 0 < length < MAX_DIRECT_GATES * GENE_LENGTH:
        start = GENE_LENGTH * below(rng_state, length // GENE_LENGTH)
        copy_array(sites[start : start + GENE_LENGTH], sites[length:])
        length += GENE_LENGTH
    if uniform(rng_state) < rates.add_gate_rate and length < MAX_DIRECT_GATES * GENE_LENGTH:
        fill_random_sites(sites[length : length + GENE_LENGTH], rng_state)
        write_random_codon(sites[length:], codons, rng_state)
        length += GENE_LENGTH
    for start in range(0, length, GENE_LENGTH):
        if uniform(rng_state) < rates.wire_rate:
            _mutate_connection(sites[start:], codon_table[sites[start]], rng_state)
        if uniform(rng_state) < rates.parameter_rate:
            _mutate_parameter(sites[start:], codon_table[sites[start]], rng_state)
    return length


@jit_inline
def _mutate_connection(gene: np.ndarray, gate_type: int, rng_state: RngState) -> None:
    """Resample one of the input or output addresses that `gene` uses."""
    input_count, output_count = genes.decode_arity(gene, gate_type)
    slot = below(rng_state, input_count + output_count)
    site = genes.FIRST_INPUT_SITE + slot if slot < input_count else genes.FIRST_OUTPUT_SITE + slot - input_count
    gene[site] = below(rng_state, 256)


@jit_inline
def _mutate_parameter(gene: np.ndarray, gate_type: int, rng_state: RngState) -> None:
    """Resample one of the parameters that `gene` uses, or its input count or output count."""
    input_count, output_count = genes.decode_arity(gene, gate_type)
    row_count, column_count, stride = genes.get_parameter_layout(gate_type, input_count, output_count)
    index = below(rng_state, row_count * column_count + 2) - 2
    if index < 0:  # The two counts precede the first input address.
        site = genes.FIRST_INPUT_SITE + index
    else:
        site = genes.FIRST_PARAMETER_SITE + index // column_count * stride + index % column_count
    gene[site] = below(rng_state, 256)
