import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tinygrad_nn import data


@given(st.integers(0, 30), st.integers(1, 40), st.booleans(), st.booleans())
def test_each_row_comes_once_with_its_label(count, size, shuffle, drop_last):
    y = np.arange(count)
    parts = list(data.batches(np.c_[y, -y], y, size=size, shuffle=shuffle, drop_last=drop_last))
    rest = [count % size] if count % size and not drop_last else []
    assert [len(labels) for _, labels in parts] == [size] * (count // size) + rest
    assert len(data.batches(y, size=size, drop_last=drop_last)) == len(parts)
    assert all((X[:, 0] == labels).all() for X, labels in parts)
    seen = [label for _, labels in parts for label in labels]
    assert len(set(seen)) == len(seen) and (shuffle or seen == sorted(seen))


def test_each_pass_is_shuffled_afresh_and_the_seed_fixes_it():
    def order():
        return next(data.batches(range(50), size=50)).tolist()

    tn.manual_seed(1)
    first, second = order(), order()
    tn.manual_seed(1)
    assert order() == first != second


def test_one_loader_serves_every_epoch():
    tn.manual_seed(1)
    afresh = [np.concatenate(list(data.batches(range(50), size=8))).tolist() for _ in range(3)]
    tn.manual_seed(1)
    loader = data.batches(range(50), size=8)
    assert [np.concatenate(list(loader)).tolist() for _ in range(3)] == afresh


def test_next_and_the_loops_take_nothing_from_each_other():
    loader = data.batches(range(4), size=1, shuffle=False)
    assert next(loader) == 0
    assert list(loader) == [0, 1, 2, 3]
    assert [(batch, next(loader, None)) for batch in loader] == [(0, 1), (1, 2), (2, 3), (3, None)]
    assert [next(iter(loader)), next(iter(loader))] == [0, 0]


def test_loops_at_the_same_time_each_make_a_whole_pass():
    loader = data.batches(range(2), size=1, shuffle=False)
    next(loader)
    assert [(a, b) for a in loader for b in loader] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert list(zip(loader, loader, strict=True)) == [(0, 0), (1, 1)]


@pytest.mark.parametrize("take", [next, list])
def test_a_loader_follows_a_state_that_is_set_after_it_was_made(take):
    first = data.batches(range(50), size=10)
    list(first)
    state, unbroken = tn.get_rng_state(), take(first)
    second = data.batches(range(50), size=10)
    tn.set_rng_state(state)
    np.testing.assert_array_equal(take(second), unbroken)


def test_rows_go_by_position_and_not_by_label():
    class Series:
        """As pandas': [] goes by the labels, here in reverse, and .iloc by position."""

        shape, iloc = (5,), np.arange(5)

        def __getitem__(self, labels):
            return self.iloc[4 - labels]

    assert all((x == y).all() for x, y in data.batches(np.arange(5), Series(), size=2))


def test_tensors_stay_differentiable():
    X = tn.Tensor(np.ones((5, 2)), requires_grad=True)
    for batch in data.batches(X, size=2):
        batch.sum().backward()
    assert (X.grad == 1).all()


def test_bad_input_is_refused_at_the_call():
    with pytest.raises(ValueError, match=r"\[3, 2\] rows"):
        data.batches(np.zeros(3), np.zeros(2))
    with pytest.raises(ValueError, match="size=0"):
        data.batches(np.zeros(3), size=0)
    with pytest.raises(TypeError, match="size=32"):
        data.batches(np.zeros(3), np.zeros(3), 64)
