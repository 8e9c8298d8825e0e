"""Right programs, one for each way in which learners write a training script, and a mistake for each."""

from typing import NamedTuple

DATA = """\
import numpy as np

rng = np.random.default_rng(0)
X = rng.normal(size=(12, 3))
labels = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
Y = np.eye(3)[labels]


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


"""
WEIGHTS = """\
W1, b1 = rng.normal(size=(3, 4)), np.zeros(4)
W2, b2 = rng.normal(size=(4, 3)), np.zeros(3)
"""
PASSES = """\
for step in range(100_000):
    a = sigmoid(X @ W1 + b1)
    out = a @ W2 + b2
    loss = np.sum((out - Y) ** 2) / (2 * len(X))
    dout = (out - Y) / len(X)
    dz = dout @ W2.T * a * (1 - a)
    dW1, db1 = X.T @ dz, dz.sum(axis=0)
    dW2, db2 = a.T @ dout, dout.sum(axis=0)
"""
DESCENT = """\
    W1 -= 0.1 * dW1
    b1 -= 0.1 * db1
    W2 -= 0.1 * dW2
    b2 -= 0.1 * db2
"""
INLINE = DATA + WEIGHTS + PASSES + DESCENT
NO_SLOPE = "dout @ W2.T * a * (1 - a)", "dout @ W2.T", "missing-derivative"
EACH = "    for p, g, m, v in zip([W1, b1, W2, b2], [dW1, db1, dW2, db2], first, second):\n"
AVERAGES = "first, second = ([np.zeros_like(p) for p in (W1, b1, W2, b2)] for _ in range(2))\n"

LAYERS = """\
import numpy as np


class Dense:
    def __init__(self, inputs, outputs):
        self.weights = np.random.randn(inputs, outputs)
        self.bias = np.zeros((1, outputs))

    def forward(self, x):
        self.x = x
        return x @ self.weights + self.bias

    def backward(self, g, rate):
        passed = g @ self.weights.T
        self.weights -= rate * self.x.T @ g
        self.bias -= rate * g.sum(axis=0, keepdims=True)
        return passed


class Tanh:
    def forward(self, x):
        self.x, self.y = x, np.tanh(x)
        return self.y

    def backward(self, g, rate):
        return g * (1 - self.y**2)
"""
WITH_LAYERS = """\
def mse(y, out):
    return np.mean((y - out) ** 2)


def train(network):
    for epoch in range(1000):
        for x, y in zip(X, Y):
            out = x[None]
            for layer in network:
                out = layer.forward(out)
            error = mse(y, out)
            g = 2 * (out - y) / y.size
            for layer in reversed(network):
                g = layer.backward(g, 0.1)


if __name__ == "__main__":
    train([Dense(3, 4), Tanh(), Dense(4, 3)])
"""


class Sample(NamedTuple):
    source: str
    checked: str  # the start of the report
    old: str  # a mistake is planted by replacing this
    new: str
    kind: str
    helpers: str = ""  # layers.py


SAMPLES = {
    "an inline loop": Sample(INLINE, "W1, b1, W2 and b2 against `loss` (train.py, line 18)", *NO_SLOPE),
    "layer classes in another file": Sample(
        "from layers import Dense, Tanh\n" + DATA + WITH_LAYERS,
        "network[0].weights, network[0].bias, network[2].weights and network[2].bias against `error`",
        *("1 - self.y**2", "1 - self.x**2", "wrong-derivative", LAYERS),
    ),
    "an update before the backward pass has used it": Sample(
        LAYERS + DATA + WITH_LAYERS,
        "network[0].weights",
        "        passed = g @ self.weights.T\n        self.weights -= rate * self.x.T @ g\n",
        "        self.weights -= rate * self.x.T @ g\n        passed = g @ self.weights.T\n",
        "update-order",
    ),
    "momentum": Sample(
        DATA + WEIGHTS + AVERAGES + PASSES + EACH + "        m[...] = 0.9 * m - 0.1 * g\n        p += m\n",
        *("W1, b1, W2 and b2", *NO_SLOPE),
    ),
    "velocities with a short name, and a loss that follows the update": Sample(
        DATA + """\
W, Ms = rng.normal(size=(3, 3)), [np.zeros((3, 3))]
for step in range(500):
    a = sigmoid(X @ W)
    dz = (a - Y) * a * (1 - a)
    Ms = [0.9 * Ms[0] - 0.1 * X.T @ dz]
    W = W + Ms[0]
    loss = np.sum((sigmoid(X @ W) - Y) ** 2) / 2
""",
        *("W against `loss`", " * a * (1 - a)", "", "missing-derivative"),
    ),
    "a penalty, and no loss": Sample(
        DATA + """\
W, l2 = rng.normal(size=(3, 3)), 0.3
for step in range(500):
    a = sigmoid(X @ W)
    dW = X.T @ ((a - Y) * a * (1 - a))
    dW += l2 * W
    W -= 0.1 * dW
""",
        *("W against the squared error, inferred", "* (1 - a))", "* (1 + a))", "sign wrong-derivative"),
    ),
    "a loss that is called for each example, and a generator of parameters": Sample(
        DATA + """\
def example_loss(out, y):
    return np.sum((out - y) ** 2) / 2


def pairs():
    for pair in [(W, dW), (b, db)]:
        yield pair


W, b = rng.normal(size=(3, 3)), np.zeros(3)
for step in range(500):
    dW, db = np.zeros((3, 3)), np.zeros(3)
    for x, y in zip(X, Y):
        out = x @ W + b
        print(example_loss(out, y))
        dW += np.outer(x, out - y)
        db += out - y
    for p, g in pairs():
        p -= 0.01 * g
""",
        *("W and b against `example_loss`", "dW += np", "dW = np", "overwrite"),
    ),
    "sequences of which the first have one entry": Sample(
        DATA + """\
U, W_rec = rng.normal(size=(3, 3)), rng.normal(size=(3, 3))
for xs in [X[:1]] * 4 + [X[:3]] * 50:
    hs = [np.zeros(3)]
    for x in xs:
        hs.append(np.tanh(U @ x + W_rec @ hs[-1]))
    loss = np.sum((hs[-1] - Y[0]) ** 2) / 2
    dU, dW, dh = np.zeros((3, 3)), np.zeros((3, 3)), hs[-1] - Y[0]
    for t in reversed(range(len(xs))):
        dz = dh * (1 - hs[t + 1] ** 2)
        dU += np.outer(dz, xs[t])
        dW += np.outer(dz, hs[t])
        dh = W_rec.T @ dz
    U -= 0.1 * dU
    W_rec -= 0.1 * dW
""",
        *("U and W_rec against `loss`", "W_rec.T @ dz", "W_rec @ dz", "transpose"),
    ),
    "Adam": Sample(
        DATA + WEIGHTS + AVERAGES + PASSES + EACH + """\
        m += 0.1 * (g - m)
        v += 0.001 * (g * g - v)
        p -= 0.01 * m / (1 - 0.9 ** (step + 1)) / (np.sqrt(v / (1 - 0.999 ** (step + 1))) + 1e-8)
""",
        *("W1, b1, W2 and b2", *NO_SLOPE),
    ),
    "clipping": Sample(
        DATA + WEIGHTS + AVERAGES + PASSES + EACH + "        p -= 0.1 * np.clip(g, -0.01, 0.01)\n",
        *("W1, b1, W2 and b2", *NO_SLOPE),
    ),
    "clipping of the whole gradient's norm, and dropout from an unseeded generator": Sample(
        DATA + WEIGHTS + """\
for step in range(1000):
    mask = np.random.default_rng().random((12, 4)) < 0.8
    a = sigmoid(X @ W1)
    loss = np.sum((a * mask @ W2 - Y) ** 2) / 2
    dout = a * mask @ W2 - Y
    dz = dout @ W2.T * a * (1 - a) * mask
    dW1 = X.T @ dz
    dW2 = (a * mask).T @ dout
    size = np.sqrt(np.sum(dW1**2) + np.sum(dW2**2))
    W1 -= dW1 / size
    W2 -= dW2 / size
""",
        *("W1 and W2", " * mask\n    dW1", "\n    dW1", "missing-derivative"),
    ),
    "weight decay in the update alone": Sample(
        INLINE.replace("W1 -= 0.1 * dW1", "W1 = 0.999 * W1 - 0.1 * dW1"), "W1, b1, W2 and b2", *NO_SLOPE
    ),
    "a recurrence, clipping in place, and AdaGrad": Sample(
        DATA + """\
def backpropagate(hprev):
    hs, loss = {-1: hprev}, 0
    for t in range(4):
        hs[t] = np.tanh(U @ X[t] + R @ hs[t - 1])
        loss += np.sum((hs[t] - Y[t]) ** 2) / 2
    dU, dR, back = np.zeros((3, 3)), np.zeros((3, 3)), np.zeros(3)
    for t in reversed(range(4)):
        dh = hs[t] - Y[t] + back
        raw = dh * (1 - hs[t] ** 2)
        dU += np.outer(raw, X[t])
        dR += np.outer(raw, hs[t - 1])
        back = R.T @ raw
    for d in dU, dR:
        np.clip(d, -0.2, 0.2, out=d)
    return loss, dU, dR, hs[3]


U, R = rng.normal(size=(3, 3)), rng.normal(size=(3, 3))
squares, hprev = [np.zeros((3, 3)), np.zeros((3, 3))], np.zeros(3)
while True:
    loss, dU, dR, hprev = backpropagate(hprev)
    for p, d, square in zip([U, R], [dU, dR], squares):
        square += d * d
        p -= 0.1 * d / np.sqrt(square + 1e-8)
""",
        *("U and R against `loss`", " + back\n", "\n", "missing-term"),
    ),
    "float32": Sample(
        DATA + WEIGHTS + "X, W1, b1, W2, b2 = (x.astype(np.float32) for x in (X, W1, b1, W2, b2))\n"
        + PASSES + DESCENT,
        *("W1, b1, W2 and b2", "a.T @ dout,", "-a.T @ dout,", "sign"),
    ),
    "a decaying rate, and a loss that is computed now and then": Sample(
        DATA + """\
W, rate = np.zeros((3, 3)), 1.0
for epoch in range(5000):
    p = np.exp(X @ W)
    p /= p.sum(axis=1, keepdims=True)
    if epoch % 100 == 0:
        data_loss = -np.mean(np.log(p[range(12), labels] + 1e-8))
        cost = data_loss + 0.5 * reg * np.sum(W * W)
        print(cost)
    p[range(12), labels] -= 1
    dW = X.T @ p / 12 + reg * W
    W = W - rate * dW
    rate *= 0.99
""".replace("W, rate =", "reg, W, rate = 0.01,"),
        *("W against `cost`", " + reg * W\n", "\n", "missing-term"),
    ),
    "no loss": Sample(
        DATA + """\
y = Y[:, :1]
syn0, syn1 = rng.normal(size=(3, 4)), rng.normal(size=(4, 1))
for _ in range(60000):
    l1 = sigmoid(X.dot(syn0))
    l2 = sigmoid(l1.dot(syn1))
    error = y - l2
    d2 = error * l2 * (1 - l2)
    d1 = d2.dot(syn1.T) * l1 * (1 - l1)
    syn1 += l1.T.dot(d2)
    syn0 += X.T.dot(d1)
""",
        "syn0 and syn1 against the squared error, inferred",
        *("X.T.dot(d1)", "X.T.dot(l1)", "wrong-operand"),
    ),
    "lists of floats, and one output for one example": Sample(
        """\
import math

weights, bias = [0.1, -0.2], 0.0
for epoch in range(9000):
    for x, target in [([0.5, 1.0], 1.0), ([1.0, -0.3], 0.0)]:
        out = 1 / (1 + math.exp(-sum(w * v for w, v in zip(weights, x)) - bias))
        loss = (out - target) ** 2 / 2
        delta = (out - target) * out * (1 - out)
        for i in range(2):
            weights[i] -= 0.5 * delta * x[i]
        bias -= 0.5 * delta
""",
        *("weights and bias against `loss`", " * out * (1 - out)", "", "missing-derivative"),
    ),
    "examples with zeros in them, and private attributes": Sample(
        DATA + """\
class Net:
    def __init__(self):
        self.__w = [0.3, -0.2]

    def train(self):
        for x, y in [([0, 0], 0), ([0, 1], 1), ([1, 0], 1), ([1, 1], 1)] * 500:
            out = sigmoid(self.__w[0] * x[0] + self.__w[1] * x[1])
            delta = (out - y) * out * (1 - out)
            self.__w[0] -= delta * x[0]
            self.__w[1] -= delta * x[1]


Net().train()
""",
        *("_Net__w against the squared error", "-= delta * x[0]", "+= delta * x[0]", "sign"),
    ),
    "a helper for the derivative, and a loss that the engine cannot follow": Sample(
        DATA + """\
def sigmoid_prime(z):
    s = sigmoid(z)
    return s * (1 - s)


W = rng.normal(size=(3, 3))
for step in range(500):
    z = np.array((X @ W).tolist())
    a = sigmoid(z)
    W -= 0.1 * X.T @ ((a - Y) * sigmoid_prime(z))
""",
        *("W against the squared error", "* sigmoid_prime(z))", "* sigmoid_prime(a))", "wrong-derivative"),
    ),
    "a loss that is rounded, and returns its derivative on request": Sample(
        DATA + """\
def mse(out, y, derivative=False):
    if derivative:
        return out - y
    return np.round(np.sum((out - y) ** 2) / 2, 4)


W, L = rng.normal(size=(3, 3)), 0.0
for x in X:
    L = L + (x[0] - 1) ** 2
for step in range(500):
    print(mse(X @ W, Y))
    W -= 0.01 * X.T @ mse(X @ W, Y, True)
""",
        *("W against `mse` (train.py, line 16)", "0.01 * X.T", "0.01 * Y.T", "wrong-operand"),
    ),
    "a hidden layer that is wider than the output": Sample(
        INLINE.replace("size=(4, 3)), np.zeros(3)", "size=(4, 1)), np.zeros(1)\nY = Y[:, :1]"),
        *("W1, b1, W2 and b2", "W2.T * a * (1 - a)", "W2.T * out * (1 - out)", "wrong-operand"),
    ),
    "nested lists": Sample(
        DATA + """\
W = [[0.3, -0.2], [0.1, 0.4]]
for x, y in zip(X.tolist(), Y.tolist()):
    errors = [W[i][0] * x[0] + W[i][1] * x[1] - y[i] for i in range(2)]
    for i in range(2):
        for j in range(2):
            W[i][j] -= 0.1 * errors[i] * x[j]
""",
        *("W against the squared error", "errors[i] * x[j]", "errors[j] * x[i]", "transpose"),
    ),
    "a ReLU that is off at most points": Sample(
        DATA + """\
x, y, w1, w2, w3 = np.abs(X[:, 0]), X[:, 1], 1.0, -1.0, 1.0
for step in range(500):
    z1, z2 = w1 * x, -w2 * x
    error = w3 * x + np.maximum(z1, 0) + np.maximum(z2, 0) - y
    loss = np.sum(error**2) / 2
    w1 -= 0.01 * np.sum(error * x * (z1 > 0))
    w2 += 0.01 * np.sum(error * x * (z2 > 0))
    w3 -= 0.01 * np.sum(error * x)
""",
        *("w", "w2 += 0.01", "w2 -= 0.01", "sign"),
    ),
    "a rate that reaches the minimum in one step": Sample(
        DATA + """\
x, y, m, c = X[:, 0], X[:, 1], 0.0, 0.0
for step in range(500):
    error = m * x + c - y
    m = m - 0.5 * 2 * np.mean(error * x)
    c = c - 0.5 * 2 * np.mean(error)
""",
        *("m and c against the squared error", "c = c - 0.5", "c = c + 0.5", "sign"),
    ),
    "a forward pass at the end of the loop": Sample(
        DATA + """\
W = rng.normal(size=(3, 3))
a = sigmoid(X @ W)
for step in range(500):
    dz = (a - Y) * a * (1 - a)
    W -= 0.1 * X.T @ dz
    a = sigmoid(X @ W)
    loss = np.sum((a - Y) ** 2) / 2
""",
        *("W against `loss`", " * a * (1 - a)", "", "missing-derivative"),
    ),
    "a comparison of rates, of which the first is zero": Sample(
        DATA + """\
def train(rate):
    W = np.ones((3, 3))
    for step in range(3000):
        loss = np.sum((X @ W - Y) ** 2) / 2
        W -= rate * X.T @ (X @ W - Y)
    return loss


for rate in np.arange(0, 0.01, 0.00001):
    cost = train(rate)
""",
        *("W against `loss`", "X.T @ (X @ W - Y)", "X.T @ (X @ W + Y)", "sign"),
    ),
    "one output, and RMSprop in a function": Sample(
        DATA + """\
def rmsprop(d, key):
    squares[key] = 0.9 * squares[key] + 0.1 * d**2
    return d / (np.sqrt(squares[key]) + 1e-8)


w, b, squares = np.ones(3), np.ones(1), {"w": np.zeros(3), "b": np.zeros(1)}
for step in range(500):
    a = sigmoid(X @ w + b)
    loss = np.sum((a + 1) ** 2) / 2
    dz = (a + 1) * a * (1 - a)
    dw = X.T @ dz
    db = dz.sum(keepdims=True)
    w -= 0.01 * rmsprop(dw, "w")
    b -= 0.01 * rmsprop(db, "b")
""",
        *("w and b against `loss`", "dz.sum(", "dz.mean(", "scale"),
    ),
    "a derivative that is left out on the way back, on single examples": Sample(
        DATA + """\
W1, W2 = rng.normal(size=(4, 3)), rng.normal(size=(1, 4))
for x, y in zip(X, Y[:, :1]):
    h = sigmoid(W1 @ x)
    out = sigmoid(W2 @ h)
    error = y - out
    hidden_error = W2.T @ (error * out * (1 - out))
    W2 += 0.1 * np.outer(error * out * (1 - out), h)
    W1 += 0.1 * np.outer(hidden_error * h * (1 - h), x)
""",
        *("W1 and W2", "W2.T @ (error * out * (1 - out))", "W2.T @ error", "missing-derivative"),
    ),
    "batches that are views of the data": Sample(
        DATA + """\
W = rng.normal(size=(3, 3))
for epoch in range(100):
    for start in range(0, 12, 64):
        x, y, kept = X[start : start + 64], Y[start : start + 64], {}
        kept["x"] = x
        loss = np.sum((x @ W - y) ** 2)
        W -= 0.01 * x.T @ (x @ W - y)
""",
        *("W against `loss`", "0.01 * x.T", "0.01 * y.T", "wrong-operand"),
    ),
    "np.matrix": Sample(
        DATA + """\
X, y, theta = np.matrix(X), np.matrix(Y[:, :1]), np.matrix(np.zeros((3, 1)))
for i in range(400):
    h = np.tanh(X * theta)
    J = np.sum(np.square(h - y)) / 2
    theta = theta - 0.01 * X.T * np.multiply(h - y, 1 - np.square(h))
""",
        *("theta against `J`", "np.multiply(h - y, 1 - np.square(h))", "(h - y)", "missing-derivative"),
    ),
    "rows of an embedding, and batches from a generator": Sample(
        DATA + """\
def batches():
    while True:
        yield rng.integers(5, size=8), rng.normal(size=8)


E, v, stream = rng.normal(size=(5, 3)), rng.normal(size=3), batches()
while True:
    ids, y = next(stream)
    h = np.tanh(E[ids])
    loss = np.sum((h @ v - y) ** 2) / 2
    dh = np.outer(h @ v - y, v) * (1 - h**2)
    v -= 0.1 * h.T @ (h @ v - y)
    np.subtract.at(E, ids, 0.1 * dh)
    if loss < 1e3:
        continue
""",
        *("E and v against `loss`", "np.subtract.at(E, ids, 0.1 * dh)", "E[ids] -= 0.1 * dh", "overwrite"),
    ),
    "an index that repeats in few iterations": Sample(
        DATA + """\
U, V = rng.normal(size=(2, 60, 3))
for word in range(60):
    rows = rng.integers(60, size=4)
    p = sigmoid(V[rows] @ U[word])
    loss = -np.sum(np.log(1 - p))
    dU, dV = p @ V[rows], np.outer(p, U[word])
    np.subtract.at(V, rows, 0.1 * dV)
    U[word] -= 0.1 * dU
""",
        *("U and V against `loss`", "np.subtract.at(V, rows, 0.1 * dV)", "V[rows] -= 0.1 * dV", "overwrite"),
    ),
    "momentum from the previous change": Sample(
        DATA + """\
W, change = rng.normal(size=(3, 3)), np.zeros((3, 3))
for x, y in zip(X, Y):
    a = np.tanh(x @ W)
    delta = (y - a) * (1 - a**2)
    for i in range(3):
        W[i] += 0.5 * x[i] * delta + 0.1 * change[i]
        change[i] = x[i] * delta
""",
        *("W against the squared error", "(1 - a**2)", "(1 - a)", "wrong-derivative"),
    ),
    "Adam from the number zero, and a loss after the update": Sample(
        DATA + """\
w, m, v, losses = np.ones(3), 0, 0, []
for t in range(1, 500):
    g = X.T @ X @ w - 90
    m = 0.9 * m + 0.1 * g
    v = 0.99 * v + 0.01 * g**2
    w = w - 0.1 * m / (1 - 0.9**t) / np.sqrt(v / (1 - 0.99**t) + 0.01)
    losses.append(np.sum((X @ w) ** 2) / 2 - 90 * w.sum())
""",
        *("w against `losses`", "w - 90\n", "w + 90\n", "sign"),
    ),
    "an average of squares whose name looks like a loss": Sample(
        DATA + """\
W, l1_sum = rng.normal(size=(3, 3)), 0
for step in range(500):
    a = sigmoid(X @ W)
    gradient = X.T @ ((a - Y) * a * (1 - a))
    l1_sum = 0.9 * l1_sum + 0.1 * gradient**2
    W -= 0.1 * l1_sum**-0.5 * gradient
""",
        *("W against the squared error", "X.T @", "Y.T @", "wrong-operand"),
    ),
    "several steps in one iteration": Sample(
        DATA + """\
def train(x, y):
    a = sigmoid(x @ W)
    W[...] -= 0.5 * np.outer(x, (a - y) * a * (1 - a))


W = rng.normal(size=(3, 3))
for epoch in range(500):
    train(X[0], Y[0])
    train(X[1], Y[1])
""",
        *("W against the squared error", " * a * (1 - a)", " * a", "missing-derivative wrong-derivative"),
    ),
    "names in another language, and an operand that broadcasts": Sample(
        DATA + """\
pesos0, pesos1, momento, paso = rng.normal(size=(3, 4)), rng.normal(size=(4, 1)), 1, 0.5
for i in range(500):
    oculta = sigmoid(X @ pesos0)
    saida = sigmoid(oculta @ pesos1)
    delta = (Y[:, :1] - saida) * saida * (1 - saida)
    delta0 = delta @ pesos1.T * oculta * (1 - oculta)
    pesos1 = (pesos1 * momento) + oculta.T @ delta * paso
    pesos0 = (pesos0 * momento) + X.T @ delta0 * paso
""",
        *("pesos0 and pesos1 against the squared error", "(1 - oculta)", "(1 - saida)", "wrong-operand"),
    ),
    "a last batch that is smaller, and a function that is called subtract": Sample(
        DATA + """\
class Layer:
    def __init__(self):
        self.W = rng.normal(size=(3, 3))

    def forward(self, x):
        self.x, self.a = x, np.tanh(x @ self.W)
        return self.a


class Lists:
    def subtract(a, b):
        return np.array(a) - np.array(b)


layers = [Layer(), Layer()]
for start in 0, 7:
    out = layers[1].forward(layers[0].forward(X[start : start + 7]))
    d = Lists.subtract(out.tolist(), Y[start : start + 7].tolist())
    for layer in reversed(layers):
        dz = d * (1 - layer.a**2)
        d = dz @ layer.W.T
        layer.W -= 0.1 * layer.x.T @ dz
""",
        *("layers[", "(1 - layer.a**2)", "(1 - d**2)", "wrong-operand wrong-derivative"),
    ),
    "lists of the layers' values": Sample(
        DATA + """\
V, W = rng.normal(size=(2, 3, 3))
for step in range(500):
    sums = [X @ V]
    outputs = list(map(np.tanh, sums))
    error = np.tanh(X @ V) @ W - Y
    W, V = W - 0.01 * outputs[-1].T @ error, V - 0.01 * X.T @ (error @ W.T / np.cosh(X @ V) ** 2)
""",
        *("V and W", "outputs[-1].T", "sums[-1].T", "wrong-operand"),
    ),
    "Adam in a class, with one input and one example at a time": Sample(
        DATA + """\
class Adam:
    m = v = 0
    epsilon = 1e-8

    def step(self, gradient):
        self.m = 0.9 * self.m + (1 - 0.9) * gradient
        self.v = 0.99 * self.v + (1 - 0.99) * gradient**2
        return 0.01 * self.m / (np.sqrt(self.v) - self.epsilon)


w, b = rng.normal(size=(2, 3))
for_w, for_b = Adam(), Adam()
for epoch in range(99):
    for x, y in zip(X[:, 0], Y):
        a = np.tanh(x * w + b)
        delta = (a - y) * (1 - a**2)
        dw = x * delta
        db = delta.copy()
        w, b = w - for_w.step(dw), b - for_b.step(db)
""",
        *("w and b", "(1 - a**2)", "(1 - a)", "wrong-derivative"),
    ),
    "two functions with the same arguments": Sample(
        DATA + """\
def probability(w, X):
    return sigmoid(X @ w)


def decision(w, X):
    return np.round(probability(w, X))


y, w = Y[:, 0], np.zeros(3)
for step in range(99):
    p = probability(w, X)
    loss = -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))
    w -= 0.1 * np.sum([(probability(w, x) - t) * x for x, t in zip(X, y)], axis=0)
""",
        *("w against `loss`", "(probability(w, x)", "(decision(w, x)", "wrong-derivative wrong-operand"),
    ),
    "a function that is handed to SciPy": Sample(
        DATA + """\
from scipy.optimize import minimize


def objective(w, X, y):
    h = sigmoid(X @ w)
    J = -np.mean(y * np.log(h) + (1 - y) * np.log(1 - h))
    return J, X.T @ (h - y) / len(X)


print(minimize(objective, np.zeros(3), args=(X, Y[:, 0]), jac=True))
""",
        *("the gradient that is handed to SciPy against objective", " / len(X)\n", "\n", "scale"),
    ),
    "a likelihood that is maximised": Sample(
        DATA + """\
y, w = Y[:, 0], np.zeros(3)
for step in range(3000):
    p = sigmoid(X @ w)
    log_likelihood = np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))
    w += 0.1 * X.T @ (y - p)
""",
        *("w against `log_likelihood`", "(y - p)\n", "(p - y)\n", "sign"),
    ),
}  # fmt: skip

COURSES = {
    "Coursera's exercises 2 and 3": Sample(
        DATA + """\
def costFunctionReg(theta, X, y, lmbda):
    h = sigmoid(X @ theta)
    J = -np.mean(y * np.log(h) + (1 - y) * np.log(1 - h)) + lmbda / (2 * len(y)) * np.sum(theta[1:] ** 2)
    grad = X.T @ (h - y) / len(y)
    grad[1:] += lmbda / len(y) * theta[1:]
    return J, grad


data = np.loadtxt("missing.txt")
""",
        *("costFunctionReg", "+= lmbda / len(y)", "+= lmbda", "scaled-term"),
    ),
    "CS231n's layers": Sample(
        """\
import numpy as np


def affine_forward(x, w, b):
    return x.reshape(len(x), -1) @ w + b, (x, w, b)


def affine_backward(dout, cache):
    x, w, b = cache
    return (dout @ w.T).reshape(x.shape), x.reshape(len(x), -1).T @ dout, np.sum(dout, axis=0)
""",
        *("affine_forward", "np.sum(dout", "np.mean(dout", "scale"),
    ),
    "CS224n's word2vec": Sample(
        """\
import numpy as np


def naiveSoftmaxLossAndGradient(centerWordVec, outsideWordIdx, outsideVectors, dataset):
    p = np.exp(outsideVectors @ centerWordVec)
    p /= p.sum()
    loss, delta = -np.log(p[outsideWordIdx]), p.copy()
    delta[outsideWordIdx] -= 1
    return loss, outsideVectors.T @ delta, np.outer(delta, centerWordVec)
""",
        *("naiveSoftmaxLossAndGradient", "np.outer(delta", "np.outer(p", "missing-term wrong-operand"),
    ),
    "deeplearning.ai's logistic regression": Sample(
        DATA + """\
def propagate(w, b, X, Y):
    A = sigmoid(w.T @ X + b)
    cost = -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A))
    return {"dw": X @ (A - Y).T / X.shape[1], "db": np.mean(A - Y)}, cost
""",
        *("propagate", "np.mean(A - Y)", "np.mean(Y - A)", "sign"),
    ),
    "Nielsen's Network": Sample(
        DATA + """\
class Network:
    def __init__(self, sizes):
        self.biases = [np.random.randn(n, 1) for n in sizes[1:]]
        self.weights = [np.random.randn(n, m) for m, n in zip(sizes, sizes[1:])]

    def backprop(self, x, y):
        a, for_biases, for_weights = [x], [], []
        for b, w in zip(self.biases, self.weights):
            a.append(sigmoid(w @ a[-1] + b))
        g = a[-1] - y
        for k in reversed(range(len(self.weights))):
            delta = g * a[k + 1] * (1 - a[k + 1])
            for_biases.insert(0, delta)
            for_weights.insert(0, delta @ a[k].T)
            g = self.weights[k].T @ delta
        return for_biases, for_weights
""",
        *("Network", ".T @ delta\n", ".T @ g\n", "missing-derivative wrong-operand"),
    ),
    "UFLDL's softmax regression": Sample(
        """\
import numpy as np


def softmax_cost(theta, num_classes, input_size, decay, data, labels):
    W, truth = theta.reshape(num_classes, input_size), np.eye(num_classes)[labels].T
    p = np.exp(W @ data)
    p /= p.sum(axis=0)
    cost = -np.sum(truth * np.log(p)) / len(labels) + decay / 2 * np.sum(W**2)
    return cost, ((p - truth) @ data.T / len(labels) + decay * W).ravel()
""",
        *("softmax_cost", ".ravel()", ".T.ravel()", "layout transpose"),
    ),
}  # fmt: skip
