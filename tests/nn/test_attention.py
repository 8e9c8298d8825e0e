import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.twins import assert_same, seeds, sizes, torch, twins, with_same_weights
from tinygrad_nn import nn
from tinygrad_nn.nn import attention
from tinygrad_nn.nn import functional as F

thorough = settings(max_examples=4 * settings().max_examples)
mask_kinds = st.sampled_from([None, bool, float])
long_from = st.sampled_from([attention.LONG, 1])
batches = st.sampled_from([(3,), (1,), ()])
BOTH = F.scaled_dot_product_attention, torch.nn.functional.scaled_dot_product_attention


def flags(*names):
    return st.fixed_dictionaries(dict.fromkeys(names, st.booleans()))


def draw_mask(rng, kind, shape):
    """The first key is never masked, since PyTorch's layers give NaN to a query that sees nothing."""
    if kind is bool:
        return (rng.random(shape) < 0.4) & (np.arange(shape[-1]) > 0)
    return None if kind is None else rng.normal(size=shape)


def sequence(rng, batch, length, width, batch_first):
    return rng.normal(size=(*batch, length, width) if batch_first else (length, *batch, width))


@thorough
@given(seeds, st.lists(sizes, max_size=2), st.tuples(*[sizes] * 4), st.sampled_from([None, 0.3]), st.data())
def test_scaled_dot_product_matches_pytorch(rng, batch, lengths, scale, data):
    queries, keys, width, value_width = lengths
    shapes = (queries, width), (keys, width), (keys, value_width)
    arrays = [rng.normal(size=(*batch, *shape)) for shape in shapes]
    mask_shape = data.draw(st.sampled_from([(queries, keys), (*batch, queries, keys), (*batch, 1, keys)]))
    masks = [rng.random(mask_shape) < 0.6, rng.normal(size=mask_shape), None]
    masking = data.draw(st.sampled_from([{"attn_mask": mask} for mask in masks] + [{"is_causal": True}]))
    with mock.patch.object(attention, "LONG", data.draw(long_from)):
        assert_same(*BOTH, rng, *arrays, scale=scale, **masking)


@pytest.mark.parametrize("long", [attention.LONG, 1])
def test_grouped_and_broadcast_heads_match_pytorch(long, monkeypatch):
    monkeypatch.setattr(attention, "LONG", long)
    rng = np.random.default_rng(0)
    query = rng.normal(size=(2, 6, 3, 4))
    assert_same(*BOTH, rng, query, *rng.normal(size=(2, 2, 2, 5, 4)), enable_gqa=True)
    assert_same(*BOTH, rng, query, *rng.normal(size=(2, 2, 1, 5, 4)))
    assert_same(*BOTH, rng, query[:1], *rng.normal(size=(2, 2, 6, 5, 4)))


@thorough
@given(
    rng=seeds,
    lengths=st.tuples(*[sizes] * 4),
    options=flags("bias", "add_bias_kv", "add_zero_attn", "batch_first"),
    call=flags("need_weights", "average_attn_weights"),
    inputs=st.sampled_from(["one", "three", "three widths"]),
    batch=batches,
    kinds=st.tuples(mask_kinds, mask_kinds),
    mask_per_head=st.booleans(),
    long=long_from,
)
def test_multihead_matches_pytorch(rng, lengths, options, call, inputs, batch, kinds, mask_per_head, long):
    heads, head_width, queries, keys = lengths
    width, first = heads * head_width, options["batch_first"]
    kdim, vdim = (5, 7) if inputs == "three widths" else (width, width)
    layers = twins("MultiheadAttention", rng, width, heads, kdim=kdim, vdim=vdim, **options)
    query, key, value = (
        sequence(rng, batch, *shape, first) for shape in [(queries, width), (keys, kdim), (keys, vdim)]
    )
    if inputs == "one":
        key, value, keys = query, query, queries
    padding = draw_mask(rng, kinds[0], (*batch, keys))
    mask = draw_mask(rng, kinds[1], (heads * int(np.prod(batch)),) * mask_per_head + (queries, keys))
    with mock.patch.object(attention, "LONG", long):
        assert_same(*layers, rng, query, key, value, key_padding_mask=padding, attn_mask=mask, **call)


@given(
    seeds,
    sizes,
    sizes,
    flags("batch_first", "norm_first", "bias"),
    st.sampled_from(["relu", "gelu"]),
    batches,
    mask_kinds,
)
def test_encoder_matches_pytorch(rng, heads, length, options, activation, batch, kind):
    def build(library):
        layer = library.TransformerEncoderLayer(3 * heads, heads, 5, 0.0, activation, 1e-3, **options)
        return library.TransformerEncoder(layer, 2, library.LayerNorm(3 * heads), enable_nested_tensor=False)

    x = sequence(rng, batch, length, 3 * heads, options["batch_first"])
    masks = draw_mask(rng, kind, (length, length)), draw_mask(rng, kind, (*batch, length))
    assert_same(*with_same_weights(build(nn), build(torch.nn), rng), rng, x, *masks)


def test_a_long_padded_causal_sequence_matches_pytorch():
    rng, length = np.random.default_rng(0), attention.LONG + 70
    ours, theirs = twins("TransformerEncoderLayer", rng, 4, 2, 8, dropout=0.0)
    later, padding = ~torch.ones(length, length, dtype=bool).tril(), draw_mask(rng, bool, (2, length))
    assert_same(
        lambda x, padding: ours(x, None, padding, is_causal=True),
        lambda x, padding: theirs(x, later, padding),
        rng,
        rng.normal(size=(length, 2, 4)),
        padding,
    )


@pytest.mark.usefixtures("numpy_only")
def test_a_long_sequence_never_holds_all_its_weights():
    layer, x = nn.TransformerEncoderLayer(4, 1, 8, dropout=0), np.ones((3000, 1, 4), np.float32)
    tracemalloc.start()
    layer(x, is_causal=True).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 3000**2 / 2


def test_is_causal_needs_no_mask():
    rng = np.random.default_rng(0)
    ours, theirs = twins("TransformerEncoderLayer", rng, 4, 2, 8, dropout=0.0)
    later = ~torch.ones(5, 5, dtype=bool).tril()
    assert_same(
        lambda x: ours(x, is_causal=True), lambda x: theirs(x, later), rng, rng.normal(size=(5, 2, 4))
    )


def test_dropout_sits_where_pytorchs_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 2, 4))
    for name, args, inputs in ("MultiheadAttention", (4, 2), 3), ("TransformerEncoderLayer", (4, 2, 8), 1):
        ours, theirs = twins(name, rng, *args, dropout=1.0)
        for training in True, False:
            assert_same(ours.train(training), theirs.train(training), rng, *[x] * inputs)
    assert not F.scaled_dot_product_attention(x, x, x, dropout_p=1).any()


def test_an_example_that_is_all_padding_spoils_no_gradient():
    layer, x = nn.MultiheadAttention(4, 2), tn.Tensor(np.ones((3, 2, 4)), requires_grad=True)
    output, weights = layer(x, x, x, key_padding_mask=[[False] * 3, [True] * 3])
    output.sum().backward()
    assert not weights.numpy()[1].any()
    assert all(np.isfinite(p.grad).all() for p in (x, *layer.parameters()))


def test_masks_leave_float32_alone():
    x, mask = np.ones((3, 2, 4), np.float32), np.triu(np.full((3, 3), np.finfo(float).min), 1)
    for masks in {"src_mask": mask}, {"src_mask": mask < 0}, {"is_causal": True}:
        assert nn.TransformerEncoderLayer(4, 2, 8)(x, **masks).dtype == np.float32


def attend(query=(5, 2, 4), key=(3, 2, 4), value=(3, 2, 4), **masks):
    nn.MultiheadAttention(4, 2)(np.ones(query), np.ones(key), np.ones(value), **masks)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: attend(query=(5, 2, 6)), r"MultiheadAttention.*\(length, batch, 4\).*\(5, 2, 6\)"),
        (lambda: attend(key=(3, 1, 4)), r"key of shape \(3, 2, 4\).*\(3, 1, 4\)"),
        (lambda: attend(value=(5, 2, 4)), r"value of shape \(3, 2, 4\).*\(5, 2, 4\)"),
        (
            lambda: attend(key_padding_mask=np.ones((3, 2), bool)),
            r"key_padding_mask of shape \(2, 3\).*\(3, 2\)",
        ),
        (lambda: attend(attn_mask=np.ones((2, 5, 3))), r"\(5, 3\) or \(4, 5, 3\).*\(2, 5, 3\)"),
        (lambda: attend(attn_mask=np.ones((5, 3), int)), "True where attention is not allowed"),
        (lambda: nn.MultiheadAttention(5, 2), "num_heads=2 must divide embed_dim=5"),
        (
            lambda: BOTH[0](np.ones((5, 4)), np.ones((3, 2)), np.ones((3, 4))),
            r"\(5, 4\), \(3, 2\) and \(3, 4\)",
        ),
        (lambda: BOTH[0](*np.ones((3, 5, 4)), np.ones((2, 5, 5))), r"\(5, 5\).*\(2, 5, 5\)"),
        (
            lambda: nn.TransformerEncoderLayer(4, 2)(np.ones((5, 2, 3))),
            r"TransformerEncoderLayer.*4\).*\(5, 2, 3\)",
        ),
        (lambda: nn.TransformerEncoderLayer(4, 2, activation="swish"), "swish"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


@given(seeds, st.booleans(), st.booleans(), st.sampled_from([bool, float]))
def test_the_decoder_layer_matches_pytorch(rng, norm_first, bias, kind):
    layers = twins("TransformerDecoderLayer", rng, 6, 2, 5, 0.0, norm_first=norm_first, bias=bias)
    masks = [draw_mask(rng, kind, shape) for shape in [(3, 3), (3, 4), (2, 3), (2, 4)]]
    assert_same(*layers, rng, rng.normal(size=(3, 2, 6)), rng.normal(size=(4, 2, 6)), *masks)
