import sys

from tinygrad_nn.capture import definition_of
from tinygrad_nn.capture.imports import compile_file, run_module
from tinygrad_nn.capture.source import local_names


def test_a_file_runs_as_a_module_whose_functions_know_their_source(tmp_path):
    file = tmp_path.resolve() / "net.py"
    file.write_text("\ndef cost(w):\n    z = 2 * w\n    return z\n")
    module = run_module(compile_file(file))
    assert sys.modules.pop(module.__name__) is module
    assert (module.cost(1), definition_of(module.cost)) == (2, (str(file), 2))
    assert local_names(module.cost) == {"w", "z"}
