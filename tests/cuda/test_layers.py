"""Every layer and loss gives on "cuda" what it gives on the host, where it is held to PyTorch's."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.trees import leaves

rng = np.random.default_rng(0)
ROWS, SEQUENCE, IMAGES = (rng.normal(size=shape) for shape in [(5, 4), (3, 4, 4), (2, 4, 7, 6)])
LABELS, SHARES = np.array([0, 3, 1, 1, 2]), rng.uniform(0.1, 0.9, (5, 4))
PADDING = np.arange(3) >= np.array([[3], [2], [1], [3]])
PLAIN = (
    "ELU GELU Hardtanh Identity LeakyReLU LogSigmoid Mish ReLU ReLU6 SELU SiLU Sigmoid Softplus Softsign Tanh"
)

# A layer as it is written after "nn.", and its inputs. A dict among them holds keywords.
CASES = [
    *[(f"{name}()", ROWS) for name in PLAIN.split()],
    ("GELU('tanh')", ROWS),
    ("Softmax(1)", ROWS),
    ("LogSoftmax(1)", ROWS),
    ("Linear(4, 3)", ROWS),
    ("Linear(4, 3, bias=False)", SEQUENCE),
    ("Dropout(0.4)", ROWS),
    ("Dropout2d(0.5)", IMAGES),
    ("Flatten()", IMAGES),
    ("Unflatten(1, (2, 2))", ROWS),
    ("Embedding(4, 3, padding_idx=1)", LABELS),
    ("Sequential(nn.Linear(4, 3), nn.ReLU())", ROWS),
    ("SparseAutoencoder(4, 3)", SHARES),
    ("Conv1d(4, 2, 2, stride=2, padding=1)", SEQUENCE),
    ("Conv2d(4, 3, 3)", IMAGES),
    ("Conv2d(4, 2, (2, 3), stride=(2, 1), padding=1, dilation=2, groups=2)", IMAGES),
    ("Conv2d(4, 4, 3, padding='same', groups=4)", IMAGES),
    ("ConvTranspose1d(4, 2, 3, stride=2, output_padding=1)", SEQUENCE),
    ("ConvTranspose2d(4, 2, 3, stride=2, padding=1, groups=2)", IMAGES),
    ("Upsample(scale_factor=2)", IMAGES),
    ("Upsample(size=(9, 4), mode='bilinear')", IMAGES),
    ("RMSNorm(4)", SEQUENCE),
    ("TransformerDecoderLayer(4, 2, 6)", SEQUENCE, SEQUENCE),
    ("MaxPool1d(2)", SEQUENCE),
    ("MaxPool2d(2)", IMAGES),
    ("MaxPool2d(2)", np.tile(IMAGES, (5, 1, 1, 1))),  # a large batch has another order in memory
    ("MaxPool2d(3, stride=2, padding=1, ceil_mode=True)", IMAGES),
    ("AvgPool1d(2)", SEQUENCE),
    ("AvgPool2d(3, stride=2, padding=1, count_include_pad=False)", IMAGES),
    ("AdaptiveAvgPool1d(3)", SEQUENCE),
    ("AdaptiveAvgPool2d((3, 4))", IMAGES),
    ("BatchNorm1d(4)", ROWS),
    ("BatchNorm1d(4).eval()", ROWS),
    ("BatchNorm2d(4, momentum=None)", IMAGES),
    ("GroupNorm(2, 4)", IMAGES),
    ("LayerNorm(4)", SEQUENCE),
    *[(f"{name}Cell(4, 3)", ROWS) for name in ("RNN", "GRU", "LSTM")],
    *[(f"{name}(4, 3, 2, bidirectional=True, dropout=0.3)", SEQUENCE) for name in ("RNN", "GRU", "LSTM")],
    ("MultiheadAttention(4, 2, dropout=0.2)", SEQUENCE, SEQUENCE, SEQUENCE, {"key_padding_mask": PADDING}),
    ("TransformerEncoderLayer(4, 2, 6)", SEQUENCE, {"src_mask": ~np.tri(3, dtype=bool)}),
    ("TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2)", SEQUENCE, {"is_causal": True}),
    *[(f"{name}Loss()", ROWS, SHARES) for name in "MSE L1 Huber SmoothL1 BCEWithLogits CrossEntropy".split()],  # noqa: SIM905
    ("BCEWithLogitsLoss(pos_weight=np.arange(4.0), reduction='none')", ROWS, SHARES),
    ("BCELoss()", SHARES, SHARES[::-1]),
    ("KLDivLoss(reduction='batchmean')", ROWS, SHARES),
    ("CrossEntropyLoss()", ROWS, LABELS),
    ("CrossEntropyLoss(np.arange(4.0), ignore_index=3, label_smoothing=0.1)", ROWS, LABELS),
    ("NLLLoss(reduction='sum')", ROWS, LABELS),
]
CONTAINERS = {"Module", "ModuleDict", "ModuleList", "ParameterList"}


def run(layer, inputs, device, as_tensors):
    """Results, state and gradients after one pass each way."""

    def placed(x):
        if isinstance(x, dict):
            return {key: placed(value) for key, value in x.items()}
        if not (as_tensors and isinstance(x, np.ndarray)):
            return x
        return tn.Tensor(tn.to(x, device), requires_grad=x.dtype.kind == "f")

    tn.manual_seed(0)
    module = eval(f"nn.{layer}").to(device, np.float64)
    args = [placed(x) for x in inputs]
    keywords = args.pop() if isinstance(args[-1], dict) else {}
    results = leaves(module(*args, **keywords))
    sum(np.sum(np.sin(y)) for y in results).backward()
    grads = [x.grad for x in [*args, *module.parameters()] if getattr(x, "grad", None) is not None]
    found = [*results, *module.buffers(), *map(tn.Tensor, grads)]
    assert {x.device for x in found} == {device}
    return [x.numpy() for x in found]


def assert_alike(layer, inputs, as_tensors):
    on_host, on_gpu = (run(layer, inputs, device, as_tensors) for device in ("cpu", "cuda"))
    for actual, expected in zip(on_gpu, on_host, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-10, strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_layer(cupy, case):
    layer, *inputs = case
    assert_alike(layer, inputs, as_tensors=True)
    if any(True for _ in eval(f"nn.{layer}").parameters()):  # such a layer takes plain arrays to its device
        assert_alike(layer, inputs, as_tensors=False)


def test_normalize_takes_an_array(cupy):
    np.testing.assert_allclose(nn.functional.normalize(cupy.asarray([[3.0, 4.0]])).get(), [[0.6, 0.8]])


def test_every_layer_has_a_case():
    layers = {name for name, x in vars(nn).items() if isinstance(x, type) and issubclass(x, nn.Module)}
    assert layers - CONTAINERS - {case[0].partition("(")[0] for case in CASES} == set()
