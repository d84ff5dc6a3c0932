"""Novelty (Lehman and Stanley, 2011): the mean distance from a behaviour to its nearest neighbours."""

import numpy as np


def compute_novelty(descriptors: np.ndarray, archive: np.ndarray, neighbor_count: int) -> np.ndarray:
    """Return the mean distance from each row of `descriptors` to its `neighbor_count` nearest other rows.

    The neighbours include the rows of `archive`. Each column is scaled to the range [0, 1]. The metric is Manhattan
    distance, since a compiler may fuse the multiplications of Euclidean distance on some CPUs only.
    """
    from scipy.spatial import KDTree  # Importing it takes 0.3 s.

    points = np.concatenate([descriptors, archive])
    low, high = points.min(axis=0), points.max(axis=0)
    points = (points - low) / np.where(high > low, high - low, 1)
    neighbor_count = min(neighbor_count, len(points) - 1)
    # A k-d tree takes quadratic time on duplicates, and copies beyond the neighbour count change no result.
    sorted_points, lag = points[np.lexsort(points.T)], neighbor_count + 1
    is_needed = np.ones(len(points), bool)
    is_needed[lag:] = (sorted_points[lag:] != sorted_points[:-lag]).any(axis=1)
    distances, _ = KDTree(sorted_points[is_needed]).query(points[: len(descriptors)], range(1, neighbor_count + 2), p=1)
    return np.asarray(distances.sum(axis=1) / max(neighbor_count, 1))  # The first neighbour is the row itself.
