import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
# pytest itself runs the test_ files, and gpt2.py, which would download a model, has a test of its own.
SCRIPTS = [s for s in sorted(EXAMPLES.glob("*.py")) if not s.name.startswith(("test_", "gpt2"))]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_example_runs(script, tmp_path):
    windows_pipe = os.environ | {"PYTHONIOENCODING": "cp1252"}  # which has no δ
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=windows_pipe,
        capture_output=True,
        encoding="cp1252",
        timeout=300,
    )
    for extra in ("dask", "distributed", "llvmlite", "cupy"):
        if f"No module named '{extra}'" in done.stderr:
            pytest.skip(f"needs {extra}")
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
