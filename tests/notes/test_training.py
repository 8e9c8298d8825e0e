import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, pretrain
from tinygrad_nn.notes import ex4, terminal
from tinygrad_nn.notes.backends import connect
from tinygrad_nn.notes.training import Trainer

ROWS = np.random.default_rng(0).random((11, 5))
REUSED = "reusing the saved stage"


def cost(model, X, extra):
    return model.cost(X) + extra * np.sum(model.encoder.bias**2)


def train(trainer, seed=0, X=ROWS, rho=0.1, frozen=False, max_iter=5, method="L-BFGS", extra=0.0, cost=cost):
    tn.manual_seed(seed)
    model = nn.SparseAutoencoder(5, 3, rho=rho, dtype=float)
    model.decoder.requires_grad_(not frozen)
    history = trainer.fit("stage", model, cost, X, max_iter=max_iter, method=method, extra=extra)
    return history, {name: array.tolist() for name, array in model.state_dict().items()}


def test_a_finished_stage_is_reused(trainer, capsys):
    assert train(trainer) == train(trainer)
    assert capsys.readouterr().out.count(REUSED) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"X": ROWS[::-1]},
        {"rho": 0.1000001},
        {"frozen": True},
        {"max_iter": 6},
        {"method": "CG"},
        {"extra": 1e-12},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_stage_of_other_data_or_settings_is_not(trainer, capsys, change):
    train(trainer)
    train(trainer, **change)
    assert REUSED not in capsys.readouterr().out


def test_nor_is_one_whose_cost_has_been_edited(trainer, tmp_path_factory):
    def edited(model, X, extra):
        return cost(model, X, extra + 1)

    edited.__qualname__ = cost.__qualname__
    train(trainer)
    afresh = Trainer(tmp_path_factory.mktemp("other"))
    assert train(trainer, cost=edited) == train(afresh, cost=edited)


def test_a_damaged_stage_is_trained_again(trainer, capsys):
    first = train(trainer)
    [path] = trainer.folder.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert train(trainer) == first and REUSED not in capsys.readouterr().out


def test_an_interrupted_stage_is_not_saved(trainer):
    def interrupted(model, X, extra):
        if model.encoder.bias.numpy().any():
            raise KeyboardInterrupt
        return cost(model, X, extra)

    with pytest.raises(KeyboardInterrupt):
        train(trainer, cost=interrupted)
    assert list(trainer.folder.iterdir()) == []


def test_a_log_shows_the_time_remaining(trainer, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "LOG_EVERY", 0)
    train(trainer)
    assert "stage: iteration 5 of 5, 0:00:00 remaining" in capsys.readouterr().out


def test_a_cluster_trains_every_kind_of_cost_as_one_process_does(trainer, tmp_path_factory):
    pytest.importorskip("dask.distributed")
    y = np.arange(len(ROWS)) % 3

    def histories(trainer):
        tn.manual_seed(0)
        classifier = nn.Sequential(pretrain.softmax_layer(5, 3, float))
        network = ex4.random_network(np.random.default_rng(0), 5, 4, 3)
        return [
            trainer.fit(
                "", nn.SparseAutoencoder(5, 3, dtype=float), nn.SparseAutoencoder.cost, ROWS, max_iter=3
            ),
            trainer.fit("", classifier, pretrain.softmax_cost, ROWS, y, max_iter=3, weight_decay=0.1),
            trainer.fit("", network, ex4.cost, ROWS, np.eye(3)[y], max_iter=3, decay=0.1),
        ]

    with tn.distributed.local_cluster(2) as owner, connect("cpu", owner.scheduler.address) as client:
        spread = histories(Trainer(tmp_path_factory.mktemp("cluster"), client=client))
    np.testing.assert_allclose(spread, histories(trainer), rtol=1e-9)
