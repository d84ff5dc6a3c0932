"""Initialisation and crossover of genomes (Hintze, Schossau and Bohm, 2019, sections 2.2.2 and 2.2.3).

Both encodings store genes as bytes. In the genetic encoding, a gene starts at any codon and genes may overlap. In the
direct encoding, the genome is a sequence of disjoint genes of `GENE_LENGTH` sites.
"""

import numpy as np

from brinkbot._jit.decorators import jit, jit_allocating, jit_inline
from brinkbot._simd.vectors import copy_array
from brinkbot.controllers.markov_brain import genes
from brinkbot.controllers.markov_brain.decoding import DecoderConfig
from brinkbot.controllers.markov_brain.genes import GENE_LENGTH, Genome
from brinkbot.core.rng import RngState, below, next_uint64, uniform

# Genome lengths in the genetic encoding, in sites.
INITIAL_LENGTH = 5000
MIN_GENETIC_LENGTH = 2000
MAX_GENETIC_LENGTH = 20_000

MAX_DIRECT_GATES = 256
MAX_GROWTH = 2048  # Sites that one mutation pass can add.
MUTATION_PADDING = MAX_GROWTH + 2 * GENE_LENGTH  # Free sites that a genome needs before a mutation pass.


def get_max_genome_length(config: DecoderConfig) -> int:
    """Return the maximum number of sites that mutation can produce in the encoding of `config`."""
    return MAX_DIRECT_GATES * GENE_LENGTH if config.is_direct else MAX_GENETIC_LENGTH


def get_enabled_codons(config: DecoderConfig) -> np.ndarray:
    """Return the first byte of the start codon of each gate type that `config` enables."""
    return np.flatnonzero(config.codon_table >= 0)


def create_random_genomes(config: DecoderConfig, codon_count: int, rng_states: np.ndarray) -> Genome:
    """Return one random genome per row of `rng_states`, each seeded with `codon_count` start codons."""
    genome_count = len(rng_states)
    nodes = np.tile(np.arange(config.input_count + config.output_count, dtype=np.uint32), (genome_count, 1))
    sensors, actuators = map(np.ascontiguousarray, np.hsplit(nodes, [config.input_count]))
    sites = np.empty((genome_count, INITIAL_LENGTH + GENE_LENGTH), np.uint8)
    lengths = np.full((genome_count, 1), INITIAL_LENGTH)
    _randomize_genomes(sites, get_enabled_codons(config), codon_count, rng_states)
    if config.is_direct:
        sites = _convert_to_direct_encoding(sites, lengths, config.codon_table)
    return Genome(sites, lengths, sensors, actuators)


@jit
def _randomize_genomes(sites: np.ndarray, codons: np.ndarray, codon_count: int, rng_states: np.ndarray) -> None:
    for index, rng_state in enumerate(rng_states):
        fill_random_sites(sites[index], rng_state)
        for _ in range(codon_count):
            write_random_codon(sites[index, below(rng_state, INITIAL_LENGTH - 1) :], codons, rng_state)


@jit_inline
def fill_random_sites(sites: np.ndarray, rng_state: RngState) -> None:
    """Fill `sites`, whose length is a multiple of 4, with random bytes."""
    for word in range(len(sites) // 4):
        random_bits = next_uint64(rng_state)
        for byte in range(4):
            sites[4 * word + byte] = random_bits >> np.uint64(8 * byte)


@jit_inline
def write_random_codon(gene: np.ndarray, codons: np.ndarray, rng_state: RngState) -> None:
    """Write a start codon, sampled uniformly from `codons`, to the first two sites of `gene`."""
    gene[0] = codons[below(rng_state, len(codons))]
    gene[1] = 255 - gene[0]


@jit_allocating
def _convert_to_direct_encoding(sites: np.ndarray, lengths: np.ndarray, codon_table: np.ndarray) -> np.ndarray:
    """Return the genes of each row of `sites` in the direct encoding, and update `lengths` in place."""
    gene_starts = np.empty((len(sites), INITIAL_LENGTH // 2 + 1), np.int64)
    for index in range(len(sites)):
        gene_count = genes.find_genes(sites[index], lengths[index, 0], codon_table, False, gene_starts[index])
        lengths[index, 0] = GENE_LENGTH * min(gene_count, MAX_DIRECT_GATES)
    direct_sites = np.zeros((len(sites), lengths.max() + GENE_LENGTH), np.uint8)
    for index in range(len(sites)):
        for gene in range(lengths[index, 0] // GENE_LENGTH):
            copy_array(
                sites[index, gene_starts[index, gene] :][:GENE_LENGTH], direct_sites[index, gene * GENE_LENGTH :]
            )
    return direct_sites


def recombine_genomes(
    config: DecoderConfig, genomes: Genome, parents: np.ndarray, mates: np.ndarray, rng_states: np.ndarray
) -> Genome:
    """Return one offspring per pair of indices in `parents` and `mates`, padded for one mutation pass.

    An offspring whose parent and mate are the same genome is a copy of that genome.
    """
    sites = np.empty((len(parents), genomes.length.max() + MUTATION_PADDING), np.uint8)
    lengths = np.empty((len(parents), 1), np.int64)
    alignment = GENE_LENGTH if config.is_direct else 1
    _apply_one_point_crossover(genomes.sites, genomes.length, parents, mates, alignment, rng_states, sites, lengths)
    return Genome(sites, lengths, genomes.sensors.take(parents, 0), genomes.actuators.take(parents, 0))


@jit
def _apply_one_point_crossover(
    sites: np.ndarray,
    lengths: np.ndarray,
    parents: np.ndarray,
    mates: np.ndarray,
    alignment: int,
    rng_states: np.ndarray,
    offspring_sites: np.ndarray,
    offspring_lengths: np.ndarray,
) -> None:
    """Write a prefix of each of `parents`, followed by a suffix of the corresponding `mates`, to `offspring_sites`.

    Both genomes are cut at the same random fraction of their lengths, rounded down to a multiple of `alignment` sites.
    """
    for child in range(len(parents)):
        parent, mate = parents[child], mates[child]
        fraction = uniform(rng_states[child])
        parent_cut = int(fraction * (lengths[parent, 0] // alignment + 1)) * alignment
        mate_cut = int(fraction * (lengths[mate, 0] // alignment + 1)) * alignment
        copy_array(sites[parent, :parent_cut], offspring_sites[child])
        copy_array(sites[mate, mate_cut : lengths[mate, 0]], offspring_sites[child, parent_cut:])
        offspring_lengths[child, 0] = parent_cut + lengths[mate, 0] - mate_cut
        offspring_sites[child, offspring_lengths[child, 0] :] = 0
