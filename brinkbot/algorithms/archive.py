"""The archive of MAP-Elites, for noisy scores and descriptors."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from brinkbot.core.errors import InputError
from brinkbot.core.state_dict import StateDict

SLOTS_PER_NICHE = 2  # The elite and a challenger
# The widths of the lower confidence bound, in standard errors. A member's first score is the maximum of many noisy
# samples, so it is heavily discounted.
_BOUND_WIDTH = 2
_FIRST_SCORE_BOUND_WIDTH = 100
_VARIANCE_SMOOTHING = 0.05  # The weight of the latest estimate in the moving average
_CHECKPOINT_KEYS = {
    "evaluation_counts": "exams",
    "mean_results": "means",
    "descriptor_ranges": "ranges",
    "score_variance": "noise",
}


class MapElitesArchive:
    """A grid of niches that spans all observed descriptors. Members are identified by slot index.

    A member's niche is determined by its mean descriptors. A niche's elite is the member with the highest lower
    confidence bound on its score, and its challenger is the remaining member with the highest mean score. A new
    candidate wins ties.

    A row of `results` holds a score and then the task's measures.
    """

    def __init__(self, niche_count: int, measure_names: Sequence[str], descriptor_indices: Sequence[int]) -> None:
        slot_count = SLOTS_PER_NICHE * niche_count
        self._column_names = ("score", *measure_names)
        self._descriptor_columns = [1 + index for index in descriptor_indices]
        self._bin_count = int(niche_count ** (1 / len(descriptor_indices)) + 1e-9)  # Per descriptor
        self.evaluation_counts = np.zeros(slot_count, np.int64)  # 0 marks a free slot.
        self.mean_results = np.zeros((slot_count, len(self._column_names)))
        self.descriptor_ranges = np.outer([np.inf, -np.inf], np.ones(len(descriptor_indices)))  # Minima, maxima
        self.score_variance = np.zeros(1)  # The moving average of the variance between re-evaluations

    @property
    def occupied_slots(self) -> np.ndarray:
        return np.flatnonzero(self.evaluation_counts)

    def find_elite_slots(self) -> np.ndarray:
        """Return the slot of the elite of each occupied niche."""
        slots = self.occupied_slots
        means = self.mean_results[slots]
        lower_bounds = self._compute_lower_bounds(means, self.evaluation_counts[slots])
        return slots[_find_argmax_per_niche(self._compute_niches(means), lower_bounds)]

    def select_reevaluation_slots(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample up to `count` slots with `rng`, weighted by the inverse of their evaluation counts.

        The eligible members are the elites, and the challengers with a higher mean score than their elite.
        """
        slots = self.occupied_slots
        means = self.mean_results[slots]
        highest_mean_slots = slots[_find_argmax_per_niche(self._compute_niches(means), means[:, 0])]
        eligible_slots = np.union1d(self.find_elite_slots(), highest_mean_slots)
        sort_keys = self.evaluation_counts[eligible_slots] * rng.exponential(size=len(eligible_slots))
        return eligible_slots[np.argsort(sort_keys, kind="stable")[:count]]

    def record_reevaluations(self, slots: np.ndarray, results: np.ndarray) -> None:
        """Update the running means of the members in `slots` with one more row of `results` each."""
        if not len(slots):
            return
        self._extend_ranges(results)
        residuals = results - self.mean_results[slots]
        previous_counts = self.evaluation_counts[slots]
        variance = np.mean(residuals[:, 0] ** 2 * previous_counts / (previous_counts + 1))
        weight = _VARIANCE_SMOOTHING if self.score_variance[0] else 1
        self.score_variance += (variance - self.score_variance) * weight
        self.evaluation_counts[slots] += 1
        self.mean_results[slots] += residuals / self.evaluation_counts[slots, None]

    def add_candidates(self, results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Insert each row of `results` that becomes an elite or a challenger. Return the row and slot indices."""
        self._extend_ranges(results)
        slots = self.occupied_slots
        candidate_count = len(results)
        # The candidates come first, so that they win ties.
        means = np.vstack([results, self.mean_results[slots]])
        evaluation_counts = np.append(np.ones(candidate_count), self.evaluation_counts[slots])
        niches = self._compute_niches(means)

        is_retained = np.zeros(len(means), bool)
        is_retained[_find_argmax_per_niche(niches, self._compute_lower_bounds(means, evaluation_counts))] = True
        non_elites = np.flatnonzero(~is_retained)
        is_retained[non_elites[_find_argmax_per_niche(niches[non_elites], means[non_elites, 0])]] = True

        self.evaluation_counts[slots[~is_retained[candidate_count:]]] = 0
        accepted_rows = np.flatnonzero(is_retained[:candidate_count])
        free_slots = np.flatnonzero(self.evaluation_counts == 0)[: len(accepted_rows)]
        self.evaluation_counts[free_slots] = 1
        self.mean_results[free_slots] = results[accepted_rows]
        return accepted_rows, free_slots

    def to_columns(self) -> dict[str, np.ndarray]:
        """Return each elite's evaluation count, mean score, mean measures and bin edges, by column name."""
        slots = self.find_elite_slots()
        columns = {"elite": np.arange(len(slots)), "exams": self.evaluation_counts[slots]}
        columns |= dict(zip(self._column_names, self.mean_results[slots].T, strict=True))
        low, high = self.descriptor_ranges
        bins = self._compute_bins(self.mean_results[slots])
        lower_edges = low + bins * (high - low) / self._bin_count
        upper_edges = low + (bins + 1) * (high - low) / self._bin_count
        for descriptor, column in enumerate(self._descriptor_columns):
            name = self._column_names[column]
            columns |= {f"{name}_from": lower_edges[:, descriptor], f"{name}_to": upper_edges[:, descriptor]}
        return columns

    def get_state_dict(self) -> StateDict:
        return {key: getattr(self, attribute) for attribute, key in _CHECKPOINT_KEYS.items()}

    def with_state_dict(self, state: Mapping[str, np.ndarray]) -> MapElitesArchive:
        archive = copy.copy(self)
        for attribute, key in _CHECKPOINT_KEYS.items():
            template = getattr(self, attribute)
            setattr(archive, attribute, state[key].astype(template.dtype).reshape(template.shape))
        return archive

    def _extend_ranges(self, results: np.ndarray) -> None:
        descriptors = results[:, self._descriptor_columns]
        is_finite = np.isfinite(descriptors).all(axis=0)
        if not is_finite.all():
            name = self._column_names[self._descriptor_columns[is_finite.argmin()]]
            raise InputError(f"the task's measure {name!r} was NaN or infinite, expected a finite descriptor")
        low, high = self.descriptor_ranges
        self.descriptor_ranges = np.array(
            [np.fmin(low, descriptors.min(axis=0)), np.fmax(high, descriptors.max(axis=0))]
        )

    def _compute_bins(self, means: np.ndarray) -> np.ndarray:
        """Return the bin indices [row, descriptor] of `means`."""
        low, high = self.descriptor_ranges
        fractions = (means[:, self._descriptor_columns] - low) / np.where(high > low, high - low, 1)
        return np.minimum((fractions * self._bin_count).astype(np.int64), self._bin_count - 1)

    def _compute_niches(self, means: np.ndarray) -> np.ndarray:
        """Return the flat grid index of each row of `means`."""
        return self._compute_bins(means) @ self._bin_count ** np.arange(len(self._descriptor_columns))

    def _compute_lower_bounds(self, means: np.ndarray, evaluation_counts: np.ndarray) -> np.ndarray:
        widths = np.where(evaluation_counts > 1, _BOUND_WIDTH, _FIRST_SCORE_BOUND_WIDTH)
        return means[:, 0] - widths * np.sqrt(self.score_variance / evaluation_counts)


def _find_argmax_per_niche(niches: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each distinct element of `niches`, the first row index at which `values` is maximal."""
    order = np.lexsort((-values, niches))
    return order[np.diff(niches[order], prepend=-1) > 0]
