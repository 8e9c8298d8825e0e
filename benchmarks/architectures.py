"""Real architectures, written as public code writes them, and once for every library.

Each takes a `Draw`, which gives its sizes and its data, and returns `cost(lib, weight, *data)` and the data.
`lib` holds one library's functions (see libraries.py), and `weight(*shape)` returns the next parameter.
"""

import math

import numpy as np

from .libraries import our_functions
from .workloads import Workload


class Draw:
    def __init__(self, seed, scale):
        self.rng, self.scale = np.random.default_rng(seed), scale

    def size(self, usual, multiple=1):
        """A size within a third of the usual one."""
        return multiple * max(1, round(self.scale * usual / multiple * self.rng.uniform(2 / 3, 4 / 3)))

    def floats(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def labels(self, classes, *shape):
        return self.rng.integers(classes, size=shape)


def dense(lib, weight, x, outputs):
    return lib.linear(x, weight(outputs, x.shape[-1]), weight(outputs))


def conv(lib, weight, x, channels, kernel=3, stride=1):
    return lib.conv2d(x, weight(channels, x.shape[1], kernel, kernel), weight(channels), stride, kernel // 2)


def layer_norm(lib, weight, x):
    return lib.layer_norm(x, x.shape[-1:], 1 + weight(x.shape[-1]), weight(x.shape[-1]))


def gpt(draw):
    batch, length, width, words, heads = draw.size(8), draw.size(64), draw.size(128, 16), draw.size(500), 4

    def cost(lib, weight, tokens, targets, mask):
        x = lib.embedding(tokens, weight(words, width)) + weight(length, width)
        for _ in range(2):
            packed = dense(lib, weight, layer_norm(lib, weight, x), 3 * width).reshape(
                batch, length, 3, heads, -1
            )
            q, k, v = (packed[:, :, i].swapaxes(1, 2) for i in range(3))
            attention = lib.softmax(q @ k.mT / math.sqrt(width // heads) + mask, -1)
            x = x + dense(lib, weight, (attention @ v).swapaxes(1, 2).reshape(x.shape), width)
            h = dense(lib, weight, layer_norm(lib, weight, x), 4 * width)
            h = 0.5 * h * (1.0 + lib.tanh(math.sqrt(2.0 / math.pi) * (h + 0.044715 * h**3.0)))
            x = x + dense(lib, weight, h, width)
        logits = dense(lib, weight, layer_norm(lib, weight, x), words)
        return lib.cross_entropy(logits.reshape(-1, words), targets)

    mask = np.triu(np.full((length, length), -1e9, np.float32), 1)
    return cost, [draw.labels(words, batch, length), draw.labels(words, batch * length), mask]


def resnet(draw):
    batch, width = draw.size(24), draw.size(16, 4)

    def cost(lib, weight, x, y):
        def normalised(x, channels, stride=1):
            x = lib.conv2d(x, weight(channels, x.shape[1], 3, 3), None, stride, 1)
            return lib.batch_norm(x, None, None, 1 + weight(channels), weight(channels), True)

        for stage in range(3):
            channels = width << stage
            x = lib.relu(normalised(x, channels, 2 if stage else 1))
            x = lib.relu(x + normalised(lib.relu(normalised(x, channels)), channels))
        return lib.cross_entropy(dense(lib, weight, x.mean((2, 3)), 10), y)

    return cost, [draw.floats(batch, 3, 32, 32), draw.labels(10, batch)]


def wide_convolutions(draw):
    batch, width = draw.size(12), draw.size(128, 8)

    def cost(lib, weight, x, y):
        for channels in width, 2 * width:
            x = lib.relu(conv(lib, weight, lib.relu(conv(lib, weight, x, channels)), channels))
            x = lib.max_pool2d(x, 2)
        return lib.cross_entropy(dense(lib, weight, x.reshape(batch, -1), 10), y)

    return cost, [draw.floats(batch, 3, 16, 16), draw.labels(10, batch)]


def unet(draw):
    batch, width, side = draw.size(4), draw.size(12, 4), draw.size(64, 4)

    def cost(lib, weight, x, y):
        def block(x, channels):
            return lib.relu(conv(lib, weight, lib.relu(conv(lib, weight, x, channels)), channels))

        skips = []
        for channels in width, 2 * width:
            skips.append(block(x, channels))
            x = lib.max_pool2d(skips[-1], 2)
        x = block(x, 4 * width)
        for skip in reversed(skips):
            x = lib.conv_transpose2d(x, weight(x.shape[1], skip.shape[1], 2, 2), None, 2)
            x = block(lib.concatenate([x, skip], 1), skip.shape[1])
        return lib.binary_cross_entropy_with_logits(conv(lib, weight, x, 1, kernel=1), y)

    return cost, [draw.floats(batch, 1, side, side), np.float32(draw.labels(2, batch, 1, side, side))]


def vae(draw):
    batch, hidden, latent = draw.size(128), draw.size(400), draw.size(20)

    def cost(lib, weight, x, noise):
        h = lib.relu(dense(lib, weight, x, hidden))
        mean, log_variance = dense(lib, weight, h, latent), dense(lib, weight, h, latent)
        z = mean + noise * lib.exp(0.5 * log_variance)
        logits = dense(lib, weight, lib.relu(dense(lib, weight, z, hidden)), 784)
        divergence = -0.5 * (1 + log_variance - mean**2 - lib.exp(log_variance)).sum() / batch
        return 784 * lib.binary_cross_entropy_with_logits(logits, x) + divergence

    return cost, [np.float32(draw.labels(2, batch, 784)), draw.floats(batch, latent)]


def skip_gram(draw):
    batch, words, width = draw.size(512), draw.size(50_000), draw.size(128)

    def cost(lib, weight, centres, contexts, signs):
        inner, outer = (
            lib.embedding(centres, weight(words, width)),
            lib.embedding(contexts, weight(words, width)),
        )
        return -lib.logsigmoid(signs * (outer @ inner[:, :, None])[:, :, 0]).mean()

    return cost, [draw.labels(words, batch), draw.labels(words, batch, 6), np.float32([1] + [-1] * 5)]


def gaussian_process(draw):
    count, features = draw.size(400), draw.size(4)

    def cost(lib, weight, x, y, identity):
        x = x * lib.exp(weight(features))
        squares = (x**2).sum(1)
        kernel = lib.exp(weight(1) - 0.5 * (squares[:, None] + squares - 2 * x @ x.T))
        root = lib.linalg.cholesky(kernel + lib.exp(weight(1)) * identity)
        return 0.5 * (lib.linalg.solve(root, y) ** 2).sum() + lib.log(root.diagonal()).sum()

    return cost, [np.float64(draw.floats(count, features)), np.float64(draw.floats(count)), np.eye(count)]


def lstm_language_model(draw):
    batch, length, width, words = draw.size(20), draw.size(35), draw.size(200), draw.size(2000)

    def cost(lib, weight, tokens, targets):
        x = lib.embedding(tokens, weight(words, width))
        h = lib.lstm(
            x, weight(4 * width, width), weight(4 * width, width), weight(4 * width), weight(4 * width)
        )
        return lib.cross_entropy(dense(lib, weight, h.reshape(-1, width), words), targets)

    return cost, [draw.labels(words, length, batch), draw.labels(words, length * batch)]


def graph_network(draw):
    nodes, edges, width = draw.size(2700), draw.size(10_000), draw.size(64)

    def cost(lib, weight, x, senders, receivers, y):
        for _ in range(2):
            x = dense(lib, weight, x, width)
            x = lib.relu(x + lib.segment_sum(x[senders], receivers, nodes) / 4)
        return lib.cross_entropy(dense(lib, weight, x, 7), y)

    return cost, [draw.floats(nodes, 200), *draw.labels(nodes, 2, edges), draw.labels(7, nodes)]


def physics_informed(draw):
    """The residual of Burgers' equation, which needs the network's second derivative."""
    points, width = draw.size(1000), draw.size(32)

    def cost(lib, weight, points):
        layers = [
            (weight(m, n), weight(m)) for m, n in [(width, 2), (width, width), (width, width), (1, width)]
        ]

        def u(x):
            for W, b in layers[:-1]:
                x = lib.tanh(lib.linear(x, W, b))
            return lib.linear(x, *layers[-1])[:, 0]

        slopes = lib.grad(lambda x: u(x).sum())
        first, second = slopes(points), lib.grad(lambda x: slopes(x)[:, 1].sum())(points)
        return ((first[:, 0] + u(points) * first[:, 1] - 0.1 * second[:, 1]) ** 2).mean()

    return cost, [draw.floats(points, 2)]


def neural_ode(draw):
    batch, width, steps = draw.size(32), draw.size(50), draw.size(20)

    def cost(lib, weight, start, end):
        first, second = (weight(width, 2), weight(width)), (weight(2, width), weight(2))

        def slope(y):
            return lib.linear(lib.tanh(lib.linear(y, *first)), *second)

        def runge_kutta(y, dt=0.05):
            k1 = slope(y)
            k2 = slope(y + dt / 2 * k1)
            k3 = slope(y + dt / 2 * k2)
            return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + dt * k3))

        return lib.mse_loss(lib.repeat(runge_kutta, start, steps), end)

    return cost, [draw.floats(batch, 2), draw.floats(batch, 2)]


def logistic_regression(draw):
    """The cost that L-BFGS is given. lbfgs.py times the optimiser itself."""
    rows, features = draw.size(20_000), draw.size(100)

    def cost(lib, weight, x, signs):
        w = weight(features)
        return lib.log1p(lib.exp(-signs * (x @ w + weight(1)))).mean() + 0.01 * (w * w).sum()

    return cost, [np.float64(draw.floats(rows, features)), 2.0 * draw.labels(2, rows) - 1]


def normalising_flow(draw):
    batch, width, half = draw.size(128), draw.size(48), draw.size(3)

    def cost(lib, weight, x):
        a, b, log_determinant = x[:, :half], x[:, half:], 0
        for _ in range(6):
            h = lib.relu(dense(lib, weight, a, width))
            log_scale = lib.tanh(dense(lib, weight, h, half))
            a, b = b * lib.exp(log_scale) + dense(lib, weight, h, half), a
            log_determinant = log_determinant + log_scale.sum(1)
        return (0.5 * (a**2 + b**2).sum(1) - log_determinant).mean()

    return cost, [draw.floats(batch, 2 * half)]


def actor_critic(draw):
    batch, width, actions = draw.size(64), draw.size(64), draw.size(6)

    def cost(lib, weight, states, taken, returns):
        h = lib.tanh(dense(lib, weight, lib.tanh(dense(lib, weight, states, width)), width))
        log_policy, values = (
            lib.log_softmax(dense(lib, weight, h, actions), -1),
            dense(lib, weight, h, 1)[:, 0],
        )
        entropy = -(lib.exp(log_policy) * log_policy).sum(1).mean()
        gain = ((log_policy * taken).sum(1) * returns).mean()
        return 0.5 * lib.mse_loss(values, returns) - gain - 0.01 * entropy

    taken = np.eye(actions, dtype=np.float32)[draw.labels(actions, batch)]
    return cost, [draw.floats(batch, 8), taken, draw.floats(batch)]


def recommender(draw):
    batch, users, items, width = draw.size(1024), draw.size(6000), draw.size(4000), draw.size(32)

    def cost(lib, weight, user, item, ratings):
        p, q = lib.embedding(user, weight(users, width)), lib.embedding(item, weight(items, width))
        predictions = (p * q).sum(1) + weight(users)[user] + weight(items)[item]
        return lib.mse_loss(predictions, ratings) + 0.01 * ((p**2).mean() + (q**2).mean())

    return cost, [draw.labels(users, batch), draw.labels(items, batch), draw.floats(batch)]


ARCHITECTURES = {
    each.__name__: each
    for each in (
        gpt, resnet, wide_convolutions, unet, vae, skip_gram, gaussian_process, lstm_language_model,
        graph_network, physics_informed, logistic_regression, recommender, neural_ode, normalising_flow,
        actor_critic,
    )
}  # fmt: skip


def build(name, seed, scale=1.0):
    """The architecture as a Workload. One run of its cost finds the shapes of its parameters."""
    draw = Draw(seed, scale)
    cost, data = ARCHITECTURES[name](draw)
    dtype = np.result_type(np.float32, *[x for x in data if x.dtype.kind == "f"])
    params = []

    def new_weight(*shape):
        bound = math.prod(shape[1:] or [100]) ** -0.5
        params.append(draw.rng.uniform(-bound, bound, shape).astype(dtype))
        return params[-1]

    def on_params(lib, params, *data):
        remaining = list(params)
        return cost(lib, lambda *shape: remaining.pop(0), *data)

    cost(our_functions(), new_weight, *data)
    return Workload(on_params, params, data)
