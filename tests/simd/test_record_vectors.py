"""Tests of field reads and writes through vectors of records."""

import numba
import numpy as np
import pytest

from brinkbot._simd.records import RECORD_VECTOR_WIDTH, gather_records


@numba.njit
def update_records(records):
    for start in range(0, len(records), RECORD_VECTOR_WIDTH):
        record_vector = gather_records(records, start)
        record_vector.b = record_vector.b - record_vector.a * 2


@pytest.mark.parametrize("record_count", range(1, 10))
def test_each_record_is_updated_once_without_out_of_bounds_writes(record_count):
    records = np.rec.fromarrays(np.random.default_rng(0).random((3, 12)), names="c,a,b")
    expected = np.where(np.arange(12) < record_count, records.b - records.a * 2, records.b)
    update_records(records[:record_count])
    assert records.b.tolist() == expected.tolist()
