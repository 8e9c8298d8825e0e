import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import pretrain
from tinygrad_nn.notes import ex4
from tinygrad_nn.notes.backends import connect
from tinygrad_nn.notes.training import Trainer


def test_the_lessons_train_and_resume_there_as_on_the_cpu(cupy, tmp_path_factory, capsys):
    X, y = np.random.default_rng(0).random((11, 5)), np.arange(11) % 3

    def outputs(device, folder):
        tn.manual_seed(0)
        with connect(device, None) as client:
            fit = Trainer(folder, device, client).fit
            stack = pretrain.with_autoencoders(X, [4], max_iter=3, fit=fit)
            net = pretrain.add_softmax(stack, X, y, max_iter=3, fit=fit)
            pretrain.fine_tune(net, X, y, max_iter=3, fit=fit)
            course = ex4.random_network(np.random.default_rng(0), 5, 4, 3)
            fit("CG", course, ex4.cost, X, np.eye(3)[y], max_iter=3, method="CG", decay=0.1)
        return [net(X).numpy(), course(X).numpy()]

    expected, folder = outputs("cpu", tmp_path_factory.mktemp("cpu")), tmp_path_factory.mktemp("cuda")
    for reused in 0, 4:
        np.testing.assert_allclose(outputs("cuda", folder), expected, rtol=1e-6)
        assert capsys.readouterr().out.count("reusing") == reused
