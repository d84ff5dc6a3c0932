"""Hamming distances between genomes of different lengths."""

import numpy as np

from brinkbot._jit.decorators import jit


@jit
def count_site_differences(sites: np.ndarray, lengths: np.ndarray, pairs: np.ndarray) -> tuple[int, int]:
    """Return the numbers of differing sites and of all sites, summed over the `pairs` [2, pair] of rows of `sites`.

    `lengths` [row, 1] holds the number of sites in use. A site that only the longer genome has counts as differing.
    """
    match_count = site_count = 0
    for pair in range(pairs.shape[1]):
        first, second = pairs[0, pair], pairs[1, pair]
        first_sites, second_sites = sites[first], sites[second]
        pair_match_count = np.int32(0)  # A narrow accumulator fits more SIMD lanes.
        for site in range(min(lengths[first, 0], lengths[second, 0])):
            pair_match_count = np.int32(pair_match_count + (first_sites[site] == second_sites[site]))
        match_count += int(pair_match_count)
        site_count += max(lengths[first, 0], lengths[second, 0])
    return site_count - match_count, site_count
