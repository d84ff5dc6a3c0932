"""Decoding, evaluation, serialisation and variation of Markov Brains."""

import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brinkbot import InputError, MarkovBrain
from brinkbot._jit.function_pointers import CompiledObject
from brinkbot.controllers.batch import Controllers, stack_rows
from brinkbot.controllers.markov_brain.mutation import MutationRates
from brinkbot.core.rng import create_rng_states

from support import reference_markov_brain as reference
from support.helpers import evaluate_controllers, read_first_cell

SEEDS = st.integers(0, 2**32)
PROBABILISTIC, DETERMINISTIC, GP, NEAT, ANN = 42, 43, 46, 47, 48  # The first byte of each start codon


def create_random_genome(rng, codons, gene_count, length=2000):
    """Return `length` random bytes, with `gene_count` start codons sampled from `codons` at random offsets."""
    genome = rng.integers(256, size=length, dtype=np.uint8)
    for start in rng.integers(length, size=gene_count):
        genome[start] = rng.choice(codons)
        genome[(start + 1) % length] = 255 - genome[start]
    return genome.tobytes()


def create_gene(codon, sites):
    """Return a gene with `codon` that reads inputs 0 to 3 and writes outputs 0 to 3.

    `sites` holds the input count, the output count and the parameters.
    """
    return [codon, 255 - codon, *sites[:2], 0, 1, 2, 3, 0, 1, 2, 3, *sites[2:258]]


def test_codon_example_from_paper_decodes_to_four_inputs_and_two_outputs():
    gene = bytes([43, 212, 31, 89, 0, 1, 2, 3, 0, 1, 2, 3]).ljust(300, b"\1")
    (gate,) = MarkovBrain.from_genome(gene, inputs=4, outputs=4).circuit()
    assert (gate["kind"], gate["reads"], gate["writes"]) == ("deterministic", [0, 1, 2, 3], [4, 5])


@settings(max_examples=400)
@given(st.sampled_from([DETERMINISTIC, GP, NEAT, ANN]), SEEDS, st.sampled_from([0, 0.01, 1, 30]))
def test_gate_matches_reference(codon, seed, scale):
    rng = np.random.default_rng(seed)
    gene = create_gene(codon, rng.integers(256, size=258).tolist())
    inputs = scale * rng.normal(size=4).astype(np.float32)
    brain = MarkovBrain.from_genome(bytes(gene), inputs=4, outputs=4, encoding="direct")
    brain.act(inputs)
    input_count, _ = reference.decode_arity(gene)
    expected = reference.evaluate_gate(gene, inputs.tolist()[:input_count])
    np.testing.assert_allclose(brain.outputs, np.pad(expected, (0, 4 - len(expected))), rtol=1e-4, atol=1e-4)


@settings(max_examples=12)
@given(SEEDS, st.sampled_from([1, 3, 256]))
def test_probabilistic_gate_samples_encoded_distribution(seed, weight_bound):
    rng = np.random.default_rng(seed)
    sample_count = 3000
    gene = create_gene(PROBABILISTIC, [3, rng.integers(4), *rng.integers(weight_bound, size=256)])
    inputs = rng.integers(2, size=4)
    brain = MarkovBrain.from_genome(bytes(gene), inputs=4, outputs=4, encoding="direct")
    probabilities = reference.compute_output_probabilities(gene, inputs)
    counts = np.bincount([brain.act(inputs) @ [1, 2, 4, 8] for _ in range(sample_count)], minlength=len(probabilities))
    standard_deviations = np.sqrt(sample_count * probabilities * (1 - probabilities))
    assert (abs(counts - sample_count * probabilities) <= 4.5 * standard_deviations).all()


@settings(max_examples=150)
@given(SEEDS, st.booleans(), st.booleans(), st.sampled_from([0, 3, 20]), st.sampled_from([1, 4]), st.booleans())
def test_brain_matches_reference(seed, readable_outputs, serial, hidden, updates, permute_couplings):
    rng = np.random.default_rng(seed)
    options = {"readable_outputs": readable_outputs, "serial": serial}
    # The gate types are not mixed, since a logic gate amplifies rounding differences near 0.
    codon = DETERMINISTIC if seed % 2 else ANN
    gate_type = reference.GATE_TYPES_BY_CODON[codon]
    genome = create_random_genome(rng, [codon, 41], 20, rng.choice([100, 2000]))
    brain = MarkovBrain.from_genome(
        genome, inputs=3, outputs=2, hidden=hidden, updates=updates, gates=gate_type, **options
    )
    if permute_couplings:
        brain.arrays.sensors[:], brain.arrays.actuators[:], _ = np.split(rng.permutation(5 + hidden), [3, 5])
        brain.refresh()
    sensors, actuators = brain.arrays.sensors.tolist(), brain.arrays.actuators
    genes = [gene for gene in reference.find_genes(genome) if gene[0] == codon]
    nodes = np.zeros(5 + hidden)
    for observation in rng.normal(size=(3, 3)):
        for _ in range(updates):
            nodes[sensors] = observation
            nodes = np.array(reference.update_nodes(genes, nodes, 3, 2, sensor_nodes=sensors, **options), float)
        brain.act(observation)
        np.testing.assert_allclose(brain.outputs, nodes[actuators], atol=2e-3)


def compile_batched_policy(brains, episode_count):
    """Return the `BatchedPolicy` with which evolution evaluates `brains`, and its `CompiledObject`."""
    controller_type = brains[0].kind
    controllers = Controllers(controller_type, stack_rows([brain.arrays for brain in brains]))
    policy = controller_type.create_policy(controllers, episode_count)
    return policy, CompiledObject(policy, "load_controller", "reset_state", "forward")


def get_all_node_values(brain, policy, episode_count):
    """Return the node values of `policy`, which runs a brain of the same size as `brain`, as [episode, node]."""
    return brain.kind.get_node_values(policy, np.tile(np.arange(len(brain.state)), (episode_count, 1)))


@pytest.mark.parametrize("episode_count", [1, 5, 20])
@pytest.mark.parametrize("gates", ["deterministic", "cmb", "deterministic+gp+neat+ann", "buffet"])
@settings(max_examples=40)
@given(SEEDS, st.booleans(), st.sampled_from([0, 4, 40]), st.sampled_from([1, 2, 6]), st.sampled_from([4, 8, 20, 80]))
def test_batched_fast_paths_match_single_updates(
    gates, episode_count, seed, readable_outputs, hidden, updates, gene_count
):
    """Compare SIMD blocks, packing, the transition cache and early exit with one update per `act`."""
    rng = np.random.default_rng(seed)
    serial = seed % 5 == 1
    options = {"gates": gates, "hidden": hidden, "readable_outputs": readable_outputs, "serial": serial}
    codons = [PROBABILISTIC, DETERMINISTIC, DETERMINISTIC, GP, NEAT, ANN]
    genomes = [create_random_genome(rng, codons, gene_count) for _ in range(2)]
    brains = [MarkovBrain.from_genome(genome, inputs=3, outputs=2, updates=updates, **options) for genome in genomes]
    policy, compiled_policy = compile_batched_policy(brains, episode_count)
    load_controller, reset_state, forward = compiled_policy.calls
    for member, genome in enumerate(genomes):
        brain = MarkovBrain.from_genome(genome, inputs=3, outputs=2, **options)
        inputs = rng.choice([0, 1] if seed % 4 else [-1, 0, 0.5, 1], (25, 3, episode_count))
        load_controller(member)
        reset_state(seed)
        batched_states = []
        for step_inputs in inputs:
            policy.inputs[:, :episode_count] = step_inputs
            forward(updates)
            batched_states.append(get_all_node_values(brain, policy, episode_count))
        genes = [gene for gene in reference.find_genes(brain.genome) if gene[0] == DETERMINISTIC]
        for episode in {0, episode_count - 1}:
            brain.reset(seed + episode)
            nodes = np.zeros(5 + hidden)
            for observation, batched_state in zip(inputs[..., episode], batched_states, strict=True):
                for _ in range(updates):
                    brain.act(observation)
                assert batched_state[episode].tolist() == brain.state.tolist()
                if gates == "deterministic":
                    for _ in range(updates):
                        nodes[:3] = observation
                        nodes = np.array(reference.update_nodes(genes, nodes, 3, 2, readable_outputs, serial), float)
                    assert batched_state[episode, 3:5].tolist() == nodes[3:5].tolist()


@settings(max_examples=60)
@given(SEEDS, st.sampled_from(list(reference.GATE_TYPES_BY_CODON)), st.booleans())
def test_mutants_with_equal_hashes_have_equal_outputs(seed, codon, serial):
    """Mutate one site of the same gene in each genome. Some hashes must coincide, since unused sites are ignored."""
    rng = np.random.default_rng(seed)
    options = {"hidden": 5, "serial": serial, "encoding": "direct"}
    genomes = np.tile(rng.integers(256, size=(3, reference.GENE_LENGTH), dtype=np.uint8), (40, 1, 1))
    genomes[..., :2] = codon, 255 - codon
    genomes[np.arange(40), 1, rng.integers(2, 40, size=40)] = rng.integers(256, size=40)
    brains = [MarkovBrain.from_genome(genome.tobytes(), inputs=2, outputs=2, **options) for genome in genomes]
    _, compiled_policy = compile_batched_policy(brains, 1)
    load_controller, _, _ = compiled_policy.calls
    observations = rng.normal(size=(30, 2))
    outputs_by_hash = {}
    for member, brain in enumerate(brains):
        outputs = []
        for observation in observations:
            brain.act(observation)
            outputs.append(brain.outputs.tolist())
        assert outputs_by_hash.setdefault(load_controller(member), outputs) == outputs
    assert len(outputs_by_hash) < len(brains)


def test_node_sum_is_clamped_after_accumulation():
    """Three GP subtraction gates add 1000, 1000 and −1000 to the output node."""
    genes = [[GP, 255 - GP, 0, 0, *input_nodes, 0, 0, 0, 0, 0, 0, 2] for input_nodes in ([0, 1], [0, 1], [1, 0])]
    for gene_count in (2, 3):
        genome = b"".join(bytes(gene).ljust(reference.GENE_LENGTH, b"\0") for gene in genes[:gene_count])
        brain = MarkovBrain.from_genome(genome, inputs=2, outputs=1, encoding="direct")
        brain.act([5000, 0])
        assert brain.outputs.tolist() == [1000]


@given(SEEDS, st.sampled_from(["genetic", "direct"]))
def test_traits_count_all_gates_and_live_gates(seed, encoding):
    cell = read_first_cell("evolution", encoding=encoding)
    brains = cell.components.controller_factory.create(seed, 0, [0])
    genome = bytes.fromhex(json.loads(brains.to_json(0))["genome"])
    all_types = [reference.GATE_TYPES_BY_CODON[gene[0]] for gene in reference.find_genes(genome, encoding == "direct")]
    live_types = [gate["kind"] for gate in MarkovBrain.from_json(brains.to_json(0)).circuit()]
    traits = evaluate_controllers(cell, brains, 0).traits
    for gate_type in reference.GATE_TYPES_BY_CODON.values():
        assert traits[gate_type] == all_types.count(gate_type)
        assert traits[f"{gate_type}_live"] == live_types.count(gate_type)


@given(SEEDS)
def test_both_encodings_create_equivalent_initial_populations(seed):
    cells = [read_first_cell("evolution", task="maze", encoding=encoding) for encoding in ("genetic", "direct")]
    evaluations = [
        evaluate_controllers(cell, cell.components.controller_factory.create(seed, 0, range(5)), 0) for cell in cells
    ]
    np.testing.assert_equal(*evaluations)


SHORT_GENOMES = st.binary(max_size=40)
PERIODIC_GENOMES = st.builds(
    lambda pattern, repeat_count: bytes(pattern) * repeat_count,
    st.lists(st.sampled_from([42, 213, 43, 212, 46, 209, 47, 208, 48, 207, 0, 4, 8, 255]), min_size=2, max_size=30),
    st.integers(1, 600),
)
DENSE_GENOMES = st.builds(lambda seed: create_random_genome(np.random.default_rng(seed), [GP, NEAT], 150), SEEDS)


@settings(max_examples=200)
@given(SHORT_GENOMES | PERIODIC_GENOMES | DENSE_GENOMES, st.booleans())
def test_outputs_are_bounded_for_any_genome(genome, serial):
    brain = MarkovBrain.from_genome(
        genome, inputs=2, outputs=2, hidden=2, updates=20, serial=serial, readable_outputs=True
    )
    for observation in ([1e30, -1e30], [0, 0], [1e-40, -1e-44], [1, 2]):
        brain.act(observation)
        assert (abs(brain.outputs) <= 1000).all()


def test_deepcopy_and_json_round_trip_preserve_actions():
    genome = create_random_genome(np.random.default_rng(0), list(reference.GATE_TYPES_BY_CODON), 30)
    original = MarkovBrain.from_genome(genome, inputs=2, outputs=3)
    brains = [original, copy.deepcopy(original), MarkovBrain.from_json(original.to_json())]
    actions = [[brain.act([step % 2, 1]).tolist() for step in range(50)] for brain in brains]
    assert actions[0] == actions[1] == actions[2]
    assert actions[0] != [actions[0][0]] * 50


@pytest.mark.parametrize(
    "overrides", [{"sensors": [0, 99]}, {"actuators": [0]}, {"genome": "zz"}, {"encoding": "direct"}, {"hidden": 99}]
)
def test_from_json_rejects_invalid_fields(overrides):
    fields = json.loads(MarkovBrain.from_genome(bytes(300), inputs=2, outputs=1).to_json())
    with pytest.raises(InputError, match="not a Markov Brain"):
        MarkovBrain.from_json(json.dumps(fields | overrides))


def get_genomes(controllers):
    """Return the sites of each of `controllers`, without padding."""
    arrays = controllers.arrays
    return [sites[:length] for sites, (length,) in zip(arrays.sites, arrays.length, strict=True)]


def create_mutants(mutant_count=2000, **overrides):
    """Return a random genome and `mutant_count` mutants of it. Mutation rates that are not in `overrides` are 0."""
    search = (
        read_first_cell("evolution", **dict.fromkeys(MutationRates._fields, 0) | overrides).create_replicate(0).search
    )
    parent = search.kind.create_controllers(0, [0])
    rng_states = create_rng_states(1, "", range(mutant_count))
    parent_indices = np.zeros(mutant_count, np.int64)
    offspring = search.create_offspring(parent, parent_indices, parent_indices, rng_states)
    search.vary(offspring, rng_states)
    return get_genomes(parent)[0], get_genomes(offspring)


def test_point_mutations_occur_at_point_rate():
    parent, mutants = create_mutants(point_rate=0.005)
    assert np.mean([(mutant != parent).sum() for mutant in mutants]) == pytest.approx(25 * 255 / 256, rel=0.02)


@pytest.mark.parametrize(("rate_name", "sign"), [("copy_rate", 1), ("delete_rate", -1)])
def test_segment_mutations_occur_at_their_rate_and_are_contiguous(rate_name, sign):
    parent, mutants = create_mutants(**{rate_name: 0.0001})
    length_changes = sign * (np.array(list(map(len, mutants))) - 5000)
    assert length_changes.mean() == pytest.approx(0.5 * 320, rel=0.1)
    assert length_changes[length_changes != 0].min() == pytest.approx(130, abs=2)
    single_mutant = mutants[np.flatnonzero((length_changes > 0) & (length_changes < 256))[0]]
    shorter, longer = sorted([parent.tobytes(), single_mutant.tobytes()], key=len)
    first_difference = next(site for site in range(len(shorter)) if shorter[site] != longer[site])
    assert longer.endswith(shorter[first_difference:])


@pytest.mark.parametrize(
    ("rate_name", "count_change"), [("add_gate_rate", 1), ("copy_gate_rate", 1), ("remove_gate_rate", -1)]
)
def test_direct_mutations_add_copy_and_remove_one_gate(rate_name, count_change):
    parent, mutants = create_mutants(50, encoding="direct", **{rate_name: 1})
    parent_genes = reference.find_genes(parent.tolist(), is_direct=True)
    for mutant in mutants:
        genes = reference.find_genes(mutant.tolist(), is_direct=True)
        assert len(genes) - len(parent_genes) == count_change
        assert sum(gene not in parent_genes for gene in genes) == (rate_name == "add_gate_rate")


@pytest.mark.parametrize(("rate_name", "changes_addresses"), [("wire_rate", True), ("parameter_rate", False)])
def test_direct_mutations_change_only_addresses_or_only_parameters(rate_name, changes_addresses):
    parent, mutants = create_mutants(200, encoding="direct", **{rate_name: 0.5})
    changed_sites = np.concatenate([np.flatnonzero(mutant != parent) % reference.GENE_LENGTH for mutant in mutants])
    assert len(changed_sites) == pytest.approx(100 * len(parent) / reference.GENE_LENGTH, rel=0.1)
    assert (((changed_sites >= 4) & (changed_sites < 12)) == changes_addresses).all()
    assert changed_sites.min() >= 2


@pytest.mark.parametrize(
    ("overrides", "length_limit"),
    [
        ({"copy_rate": 0.01}, 20_000),
        ({"delete_rate": 0.01}, 2000),
        ({"encoding": "direct", "add_gate_rate": 1, "remove_gate_rate": 0}, 256 * 268),
    ],
)
def test_genome_length_saturates_at_limit(overrides, length_limit):
    cell = read_first_cell("evolution", founders=2, population=2, generations=300, trials=1, pressure=0, **overrides)
    run = cell.create_replicate(0)
    while run.search.step <= 300:
        run.advance()
    assert abs(run.search.members.arrays.length - length_limit).max() <= 600


def test_crossover_joins_parent_prefix_to_mate_suffix():
    search = read_first_cell("evolution").create_replicate(0).search
    parents = search.create(range(2))
    parent_sites, mate_sites = parents.arrays.sites[:, :5000]
    offspring = search.create_offspring(parents, np.array([0]), np.array([1]), create_rng_states(0, "", [0]))
    offspring_sites = offspring.arrays.sites[0, :5000]
    cut = np.flatnonzero(offspring_sites != parent_sites)[0]
    assert cut > 0
    np.testing.assert_array_equal(offspring_sites[cut:], mate_sites[cut:])
