"""Couplings: the nodes that a controller's sensors and actuators are attached to, which in-out mapping changes."""

from typing import ClassVar, Protocol

from brinkbot.controllers.batch import Arrays


class SupportsCouplings(Protocol):
    """A controller type whose arrays include `sensors` and `actuators`, which hold node indices.

    If the optional attribute `allows_shared_nodes` is true, several couplings may be on one node.
    """

    node_count_setting: ClassVar[str]  # The setting that increases the number of nodes

    def get_node_count(self, arrays: Arrays) -> int:
        """Return the number of nodes that the couplings in `arrays` may be on."""


def supports_shared_nodes(controller_type: SupportsCouplings) -> bool:
    """Return whether `controller_type` allows several couplings on one node."""
    return getattr(controller_type, "allows_shared_nodes", False)
