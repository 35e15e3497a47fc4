"""Each command's processor time and peak memory at a usual input, and at ten times that.

python -m benchmarks.command_scale [ROWS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

COMMANDS = [
    "influence d.csv y~x0+x1+x2",
    "rules d.csv --target y --exclude label --save m",
    "predict m d.csv --out p.csv",
    "shift d.csv d.csv --target y --exclude label",
    "subgroups d.csv --target label --exclude y",
]


def measure(command: str, folder: str) -> tuple[float, int]:
    words = [sys.executable, "-m", "steadfit", *command.split()]
    process = subprocess.Popen(
        words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"`steadfit {command}` failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def main(n_rows: int) -> None:
    costs = []
    for n in (n_rows, 10 * n_rows):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
        frame["y"] = 0.03 * frame.x0 + frame.x1.abs() + rng.normal(size=n)
        frame["label"] = np.where(frame.x2 + frame.x3**2 + rng.normal(size=n) > 1, "up", "down")
        with tempfile.TemporaryDirectory() as folder:
            frame.round(4).to_csv(Path(folder, "d.csv"), index=False)
            costs.append([measure(command, folder) for command in COMMANDS])
    for command, small, large in zip(COMMANDS, *costs, strict=True):
        print(
            f"{command.split()[0]}: {small[0]:.1f} s, then {large[0] / small[0]:.1f} times the "
            f"time and {large[1] / small[1]:.1f} times the memory"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5_000)
