"""Parameter vectors, for continuous optimizers. A controller's vector is its array named `parameters`."""

import numpy as np

from brinkbot.controllers.batch import Controllers
from brinkbot.core.errors import InputError


def get_parameter_count(controllers: Controllers) -> int:
    """Return the width of the `parameters` array of `controllers`. Raise `InputError` if the array is missing."""
    if "parameters" not in controllers.arrays._fields:
        raise InputError(
            f"controller = {controllers.kind.name!r}: has no vector of parameters; "
            "use a type that has one, such as 'neural-network'"
        )
    return int(controllers.arrays.parameters.shape[1])


def create_from_parameters(template: Controllers, vectors: np.ndarray) -> Controllers:
    """Return a copy of the first controller in `template` for each row of `vectors` [controller, parameter]."""
    controllers = template[np.zeros(len(vectors), np.int64)]
    controllers.arrays.parameters[:, : template.kind.size] = vectors
    controllers.memory = {}  # Other threads may be using the template's scratch buffers.
    return controllers
