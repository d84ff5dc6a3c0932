"""Hooks for controllers that retain their state from one epoch to the next."""

from brinkbot.controllers.batch import Controllers


class PersistentStateMixin:
    """The defaults of a `ControllerKind` whose state is reset in every episode."""

    @property
    def inherits_state(self) -> bool:
        """True if a candidate starts from the previous candidate's final state instead of the incumbent's."""
        return False

    def transfer_state(self, source: Controllers, target: Controllers) -> None:
        """Copy the final states of `source` to `target`. Methods call this hook only if `inherits_state` is true."""

    def sync_state(self, controllers: Controllers) -> None:
        """Apply to the arrays of `controllers` any state change that their last swarm epoch deferred."""
