"""The package as a user gets it: built, installed elsewhere, and read-only."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


def test_an_audit_runs_from_a_read_only_wheel(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    assert files(site / "steadfit") == files(ROOT / "src" / "steadfit")

    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    pd.DataFrame({"x": x, "y": 0.2 * x + noise}).to_csv(tmp_path / "trial.csv", index=False)
    installed = files(site)
    paths = [site, *site.rglob("*")]
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    try:
        for path in paths:
            path.chmod(0o555)
        origin = python("-c", "import steadfit; print(steadfit.__file__)", **outside)
        audit = ["influence", "trial.csv", "y ~ x", "--report", "audit.html"]
        printed = python(site / "bin" / "steadfit", *audit, **outside)
    finally:
        for path in paths:
            path.chmod(0o755)

    assert Path(origin.strip()).is_relative_to(site)
    assert printed.startswith("Removing ")
    assert "<svg" in (tmp_path / "audit.html").read_text(encoding="utf-8")
    # Permissions do not bind root, so also look for what was written.
    assert files(site) == installed
    assert not list(site.rglob("*.nb[ic]"))
