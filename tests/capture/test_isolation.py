import contextlib
import time

import pytest

from tinygrad_nn.capture.isolation import isolated, time_limit


def test_a_time_limit_that_is_swallowed_comes_again():
    reached = []
    with time_limit(0.05):
        with contextlib.suppress(BaseException):
            while True:
                time.sleep(0.01)
        for _ in range(1000):
            time.sleep(0.01)
        reached.append("the end")
    assert not reached


@pytest.mark.parametrize("folder", ["site-packages", "dist-packages"])
@pytest.mark.parametrize(("name", "may_write"), [("library", True), ("__main__", False)])
def test_an_installed_module_may_write_only_while_it_is_imported(tmp_path, folder, name, may_write):
    """With `python -m tinygrad_nn`, the checked functions run below an installed `__main__.py`."""
    file = tmp_path / "weights.txt"
    code = compile("save()", str(tmp_path / folder / f"{name}.py"), "exec")
    with isolated():
        exec(code, {"__name__": name, "save": lambda: file.write_text("1", encoding="utf-8")})
    assert file.exists() == may_write
