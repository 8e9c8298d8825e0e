"""An LSTM that learns to continue a text, a character at a time."""

import argparse
import inspect
from pathlib import Path

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", type=Path, help="a UTF-8 text (default: the source code of Tensor)")
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--hidden", type=int, default=96)
args = parser.parse_args()

BATCH, LENGTH = 16, 32
text = args.file.read_text("utf-8-sig") if args.file else inspect.getsource(tn.Tensor)
if len(text) <= LENGTH:
    parser.error(f"the text has {len(text)} characters, and needs more than {LENGTH}")
alphabet, codes = np.unique([ord(character) for character in text], return_inverse=True)


class CharRNN(nn.Module):
    def __init__(self, symbols, hidden):
        super().__init__()
        self.embed = nn.Embedding(symbols, 24)
        self.lstm = nn.LSTM(24, hidden, batch_first=True)
        self.read_out = nn.Linear(hidden, symbols)

    def forward(self, codes, state=None):
        h, state = self.lstm(self.embed(codes), state)
        return self.read_out(h), state


tn.manual_seed(0)
rng = np.random.default_rng(0)
model = CharRNN(len(alphabet), args.hidden)
opt = optim.Adam(model.parameters(), lr=1e-2)

for step in range(1, args.steps + 1):
    passages = codes[rng.integers(len(codes) - LENGTH, size=(BATCH, 1)) + np.arange(LENGTH + 1)]
    logits, _ = model(passages[:, :-1])
    loss = F.cross_entropy(logits.reshape(-1, len(alphabet)), passages[:, 1:].ravel())
    opt.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    opt.step()
    if step == 1 or step % 100 == 0:
        print(f"step {step}: {loss.item() / np.log(2):.2f} bits a character")

written, state = [codes[0]], None
with tn.no_grad():
    for _ in range(300):
        logits, state = model(np.array([written[-1:]]), state)
        p = tn.softmax(logits.numpy()[0, 0].astype(float) / 0.6)  # a temperature of 0.6
        written.append(rng.choice(len(alphabet), p=p))
print("".join(map(chr, alphabet[written])))
