"""Splits a sweep into the cases that `make test` runs and those that only `make test-all` does."""

import pytest


def sweep(values, quick):
    """Returns `values` as parameters of a test. Those that are not in `quick` are marked as exhaustive."""
    assert all(value in values for value in quick)
    return [pytest.param(value, marks=() if value in quick else pytest.mark.exhaustive) for value in values]
