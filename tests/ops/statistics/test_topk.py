import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_same, seeds, torch


@given(seeds, st.integers(0, 3), st.sampled_from([0, -1]), st.booleans())
def test_topk_matches_pytorch(rng, k, axis, largest):
    assert_same(tn.topk, torch.topk, rng, rng.normal(size=(3, 4)), k, axis, largest)


def test_k_may_not_pass_the_length():
    with pytest.raises(ValueError, match="length 2, not 3"):
        tn.topk(tn.ones(2), 3)
