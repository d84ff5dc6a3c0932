"""The settings `objectives` and `descriptors`, and the ranking of objective vectors by Pareto dominance.

moocore is imported on first use, so that studies with other methods start sooner.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from brinkbot.core.errors import InputError, format_suggestion

NOVELTY = "novelty"
_MAX_OBJECTIVES = 6  # The time to compute a hypervolume is exponential in the number of objectives.


def parse_objectives(objectives: str) -> dict[str, int]:
    """Return the sign of each name in the setting `objectives`: 1 to maximize it, or −1 to minimize it."""
    return {term.removeprefix("-"): -1 if term.startswith("-") else 1 for term in objectives.split("+")}


def _normalize_descriptors(value: object) -> str:
    names = [name.strip() for name in str(value).split("+")]
    if not isinstance(value, str) or len(set(names)) < len(names):
        raise ValueError("should be the names of different measures, joined by +")
    return "+".join(names)


def _normalize_objectives(value: object) -> str:
    terms = [term.strip() for term in str(value).split("+")]
    if not isinstance(value, str) or not len(terms) == len(parse_objectives("+".join(terms))) <= _MAX_OBJECTIVES:
        raise ValueError(f"should be 1 to {_MAX_OBJECTIVES} different names joined by +, as in 'score+-collisions'")
    return "+".join(terms)


Descriptors = Annotated[str, BeforeValidator(_normalize_descriptors)]
Objectives = Annotated[str, BeforeValidator(_normalize_objectives)]


def validate_names(setting: str, value: str | None, names: Sequence[str], accepted_names: Sequence[str]) -> None:
    """Raise `InputError` if one of `names`, which come from `setting` = `value`, isn't in `accepted_names`."""
    for name in names:
        if name not in accepted_names:
            advice = ", each with the prefix - to minimize it" if setting == "objectives" else ""
            raise InputError(
                f"{setting} = {value!r}: the task has no measure {name!r}; "
                f"{format_suggestion(name, accepted_names)}, or several joined by +{advice}"
            )


def sort_by_crowded_comparison(points: np.ndarray) -> np.ndarray:
    """Return the row indices of `points` [row, maximized objective], best first (Deb et al., 2002, section III-B).

    The order is by non-domination rank, then by decreasing crowding distance, then by index.
    """
    import moocore

    ranks = moocore.pareto_rank(points, maximise=True)
    return np.lexsort((-compute_crowding_distances(points, ranks), ranks))


def compute_crowding_distances(points: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the crowding distance of each row of `points` within its front, which consists of rows of equal `ranks`.

    An objective that is constant within a front adds nothing.
    """
    sorted_ranks = np.sort(ranks)
    firsts, lasts = sorted_ranks.searchsorted(sorted_ranks), sorted_ranks.searchsorted(sorted_ranks, "right") - 1
    distances = np.zeros(len(points))
    for column in points.T:
        order = np.lexsort((column, ranks))
        values = column[order]
        gaps = np.empty(len(values))
        gaps[1:-1] = values[2:] - values[:-2]
        gaps[firsts] = gaps[lasts] = np.inf
        ranges = values[lasts] - values[firsts]
        distances[order] += np.divide(gaps, ranges, out=np.zeros(len(values)), where=ranges > 0)
    return distances


def find_pareto_front(points: np.ndarray) -> np.ndarray:
    """Return the indices of the distinct non-dominated rows of `points`, by decreasing first objective."""
    import moocore

    indices = np.flatnonzero(moocore.is_nondominated(points, maximise=True))
    return indices[np.argsort(-points[indices, 0], kind="stable")]


def compute_hypervolume(points: np.ndarray, reference_point: np.ndarray) -> float:
    """Return the volume that `points` [row, maximized objective] dominate, and that dominates `reference_point`."""
    import moocore

    return float(moocore.hypervolume(points, ref=reference_point, maximise=True))
