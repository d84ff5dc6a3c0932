"""Tests of vectorized table lookups for each instruction set, compared with NumPy's indexing."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from brinkbot._simd.lookups import BYTE_LANES, FEATURES, lookup_bytes, lookup_words
from brinkbot._simd.vectors import create_zero_vector, load_lanes, load_lanes_like, store_vector


@numba.njit
def gather_bytes(table, index_bound, indices, output):
    store_vector(output, 0, lookup_bytes(table, 0, index_bound, load_lanes(indices, 0, BYTE_LANES)))


@numba.njit
def gather_words(table, index_bound, indices, output):
    """Write `table[indices[:25]]` to `output`, with vectors of 16, 8 and 1 lanes."""
    store_vector(output, 0, lookup_words(table, index_bound, load_lanes_like(indices, 0, create_zero_vector(16))))
    store_vector(output, 16, lookup_words(table, index_bound, load_lanes_like(indices, 16, create_zero_vector(8))))
    store_vector(output, 24, lookup_words(table, index_bound, load_lanes_like(indices, 24, create_zero_vector(1))))


def test_lookups_match_numpy_indexing():
    rng = np.random.default_rng(0)
    byte_table = rng.permutation(256).astype(np.uint8)
    word_table = rng.integers(2**32, size=256, dtype=np.uint32)
    for index_bound in range(1, 257):
        indices = rng.integers(index_bound, size=BYTE_LANES, dtype=np.uint8)
        byte_output = np.zeros_like(indices)
        gather_bytes(byte_table, index_bound, indices, byte_output)
        assert byte_output.tolist() == byte_table[indices].tolist()
        word_output = np.zeros(25, np.uint32)
        gather_words(word_table, index_bound, indices.astype(np.uint32), word_output)
        assert word_output.tolist() == word_table[indices[:25]].tolist()


@pytest.mark.parametrize("features", ["", "+avx2"] if "+avx2" in FEATURES else [""])
def test_lookups_match_numpy_indexing_on_older_instruction_sets(features):
    cpu_variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, __file__], env=os.environ | cpu_variables, check=True)


if __name__ == "__main__":
    test_lookups_match_numpy_indexing()
