"""The Python interface to a single Markov Brain."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from brinkbot.controllers.batch import select_rows
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.export.description import Description
from brinkbot.controllers.markov_brain import genes, update
from brinkbot.controllers.markov_brain.circuit import describe_live_gates
from brinkbot.controllers.markov_brain.codegen import build_brain_description
from brinkbot.controllers.markov_brain.decoding import GATE_COUNT_NAMES, allocate_decoder_scratch, decode_genome
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.core.file_io import parse_json
from brinkbot.core.validation import validate_model
from brinkbot.plugins.registry import PluginRegistry


class MarkovBrain(Controller):
    """A Markov Brain decoded from a genome. `arrays` holds the genome and the node indices of sensors and actuators.

    Example:
        brain = brinkbot.MarkovBrain.from_genome(random.randbytes(5000), inputs=2, outputs=1)
        print(brain.act([0, 1]), brain.circuit())
    """

    kind_class: ClassVar[Any]  # `MarkovBrainConfig`. Assigned in `config`, to avoid a circular import.

    @classmethod
    def from_genome(cls, genome: bytes, *, inputs: int, outputs: int, **settings: Any) -> MarkovBrain:
        """Decode a brain from `genome`.

        Args:
            genome: the genome's sites, one byte each.
            inputs: the number of inputs.
            outputs: the number of outputs.
            settings: Markov Brain settings such as `gates` and `hidden`, and `updates`, the update count per `act`.
        """
        channels = validate_model(
            Channels, {"inputs": inputs, "outputs": outputs, "updates": settings.pop("updates", 1)}
        )
        sources = PluginRegistry()
        settings = {name: sources.load_plugins(value) for name, value in settings.items()}
        controller_type = validate_model(cls.kind_class, settings | {"channels": channels, "sources": sources})
        sensors = range(channels.inputs)
        actuators = range(channels.inputs, channels.inputs + channels.outputs)
        return cls(controller_type, genes.create_genome(genome, sensors, actuators))

    @staticmethod
    def from_json(text: str) -> MarkovBrain:
        """Parse `text`, the output of `to_json`. For a brain with a user-defined gate, use `brinkbot.load_controller`.

        Args:
            text: the JSON document.

        Example:
            copy = brinkbot.MarkovBrain.from_json(brain.to_json())
        """
        return MarkovBrain.kind_class.deserialize_controller(parse_json(text), "markov-brain", PluginRegistry())

    @property
    def genome(self) -> bytes:
        """The genome's sites, one byte each."""
        return self.arrays.sites[: self.arrays.length[0]].tobytes()

    @property
    def state(self) -> np.ndarray:
        """The node values: inputs, outputs, then hidden nodes. A hidden node that cannot affect an output stays 0."""
        return self._brain.nodes[: len(self._brain.node_usage), 0].copy()

    @property
    def outputs(self) -> np.ndarray:
        """The real values of the output nodes."""
        return self.state[self.channels.inputs : self.channels.inputs + self.channels.outputs]

    def refresh(self) -> None:
        config = self.kind.decoder_config
        node_count = self.kind.get_node_count(self.arrays)
        length = int(self.arrays.length[0])
        try:
            self.kind.validate_controller(self.arrays)
        except ValueError as error:
            raise InputError(str(error)) from None
        scratch = allocate_decoder_scratch(node_count, length)
        gene_count = genes.find_genes(
            self.arrays.sites, length, config.codon_table, config.is_direct, scratch.gene_starts
        )
        self._brain = select_rows(update.allocate_brains(1, node_count, gene_count, episode_count=1), 0)
        decode_genome(config, self.arrays, scratch, self._brain, np.empty(len(GATE_COUNT_NAMES)))
        self._genes = [self.arrays.sites[start:] for start in scratch.gene_starts[:gene_count]]
        self._node_map = scratch.node_map
        self.reset()

    def reset(self, seed: int = 0) -> None:
        """Zero the nodes. With an episode's `seed`, probabilistic gates draw the same random numbers as in a study."""
        update.reset_brain(self._brain, seed % 2**63)

    def act(self, observation: ArrayLike) -> np.ndarray:
        """Write `observation` to the input nodes, update the brain, and return the action."""
        self._brain.nodes[: self.channels.inputs, 0] = self.channels.scale_observation(observation)
        update.update_one_episode(self._brain, self.kind.real_gates, self.channels.updates)
        return self.channels.convert_to_action(self.outputs)

    def circuit(self) -> list[dict[str, Any]]:
        """Return a dict for each gate that can affect an output. A key that doesn't apply to its `kind` has None.

        - `kind` and `operation`: the gate type, and the function of a GP or NEAT gate, which is otherwise "".
        - `reads` and `writes`: node indices, in the order inputs, outputs, hidden.
        - `table`: a row for each input pattern. In a deterministic gate it has a bit for each of `writes`, and in a
          probabilistic gate a probability for each output pattern. A pattern's first node is its lowest bit.
        - `weights`: in a NEAT, ANN or user-defined gate, a row for each of `reads` with a column for each of `writes`.
        - `constant`: the output of a GP gate without inputs.
        """
        return describe_live_gates(self.kind.decoder_config, self._brain, self._genes, self._node_map)

    def _create_description(self) -> Description:
        return build_brain_description(self._brain, self.circuit(), self.channels)

    def _get_state_arrays(self) -> list[np.ndarray]:
        brain = self._brain
        return [brain.nodes[: len(brain.node_usage)], brain.rng_keys, brain.status["rng_counter"]]
