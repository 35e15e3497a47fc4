"""What the theory of weighted kernel ridge predicts, beside what the estimator does.

    python -m benchmarks.shift_theory      # also writes docs/shift-theory.png

In the new population x is uniform on [0, 1] and y = f(x) + standard normal noise. Training rows
are new rows that survive a thinning, so the true weight is the inverse of the chance to survive.
Every error is the root-mean-square distance to f, over seeds and over x.
"""

from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.special import ndtr

from steadfit import TargetShiftKernelRidge

PLOT = Path(__file__).parents[1] / "docs" / "shift-theory.png"
SMOOTHNESS, DIMENSION = 0.5, 0.5
RATE = SMOOTHNESS / (2 * SMOOTHNESS + DIMENSION)
SIZES = np.array([250, 1_000, 4_000, 16_000])
SEEDS = 12
THINNED_SHARE = 0.9

GRID = (np.arange(2_000) + 0.5) / 2_000
ORDERS = np.arange(1, 61)
EIGENVALUES = ORDERS ** (-1 / DIMENSION)
COSINES = np.sqrt(2) * np.cos(np.pi * GRID[:, None] * ORDERS)
# The linear kernel on these features has those eigenvalues.
FEATURES = COSINES * np.sqrt(EIGENVALUES)
# With coefficients j^(−1/2), f lies at the edge of the range of the operator's r-th power.
ROUGH = COSINES @ (EIGENVALUES**SMOOTHNESS / np.sqrt(ORDERS) * (-1) ** ORDERS)
CUBIC = 2 * (2 * GRID - 1) ** 3 - (2 * GRID - 1) ** 2


def cut_of(f):
    """The outcome below which `THINNED_SHARE` of the new population lies."""
    cuts = np.linspace(-6, 6, 601)
    return np.interp(THINNED_SHARE, ndtr(cuts[:, None] - f).mean(axis=1), cuts)


def thinning(bound):
    """The chance that a thinned row survives, when the largest weight is `bound`."""
    return (1 - THINNED_SHARE) / (bound - THINNED_SHARE)


def draw(f, cut, n_rows, bound, rng, by_outcome):
    chance = thinning(bound)
    kept_share = 1 - THINNED_SHARE + THINNED_SHARE * chance
    places = rng.integers(len(GRID), size=int(1.2 * n_rows / kept_share) + 500)
    y = f[places] + rng.normal(size=len(places))
    chances = np.where(y < cut if by_outcome else GRID[places] < THINNED_SHARE, chance, 1.0)
    kept = np.flatnonzero(rng.random(len(y)) < chances)[:n_rows]
    return places[kept], y[kept], kept_share / chances[kept]


def error(n_rows, bound, power=1.0, cubic=False, by_outcome=True):
    """Fits with the true weights raised to `power`: 1 is right, and 0 is unweighted."""
    if cubic:
        f, features = CUBIC, 2 * GRID[:, None] - 1
        options = {"kernel": "polynomial", "bandwidth": 1.0, "regularization": 0.1 / n_rows}
    else:
        f, features = ROUGH, FEATURES
        regularization = 0.5 * (bound / n_rows) ** (1 / (2 * SMOOTHNESS + DIMENSION))
        options = {"kernel": "linear", "regularization": regularization}
    model = TargetShiftKernelRidge(standardize=False, solver="nystrom", n_centres=250, **options)
    squares, cut = [], cut_of(f)
    for seed in range(SEEDS):
        places, y, weights = draw(f, cut, n_rows, bound, np.random.default_rng(seed), by_outcome)
        used = weights**power
        model.fit(features[places], y, used / used.mean())
        squares.append(np.mean((model.predict(features) - f) ** 2))
    return float(np.sqrt(np.mean(squares)))


def limit(f, bound, power):
    """The distance from f of E[vY | x] / E[v | x], in closed form."""
    factor, gap = thinning(bound) ** (1 - power), cut_of(f) - f
    density = np.exp(-(gap**2) / 2) / np.sqrt(2 * np.pi)
    bias = (1 - factor) * density / (1 - (1 - factor) * ndtr(gap))
    return float(np.sqrt(np.mean(bias**2)))


def slope(x, errors):
    return np.polyfit(np.log(x), np.log(errors), 1)[0]


def main() -> None:
    figure = Figure(figsize=(9, 6.4), layout="constrained")
    by_rows, by_bound, wrong, contrast = figure.subplots(2, 2).flat

    def show(axes, x, errors, label):
        print(f"{label}: {np.round(errors, 3)}", flush=True)
        return axes.loglog(x, errors, "o-", label=label)[0].get_color()

    for bound in (1, 4):
        errors = [error(n_rows, bound) for n_rows in SIZES]
        show(by_rows, SIZES, errors, f"W = {bound}, slope {slope(SIZES, errors):.2f}")
    by_rows.set_title(f"Error against n (theory: slope {-RATE:.2f})")

    bounds = np.array([1, 2, 4, 8, 16])
    errors = [error(4_000, bound) for bound in bounds]
    show(by_bound, bounds, errors, f"n = 4,000, slope {slope(bounds, errors):.2f}")
    by_bound.set_title(f"Error against W (theory: slope {RATE:.2f})")

    for power, name in ((0, "no weights"), (0.5, "square roots of the weights")):
        predicted = limit(ROUGH, 4, power)
        errors = [error(n_rows, 4, power) for n_rows in SIZES]
        colour = show(wrong, SIZES, errors, f"{name}, predicted limit {predicted:.3f}")
        wrong.axhline(predicted, linestyle=":", color=colour)
    wrong.set_title("Wrong weights reach a plateau")

    for by_outcome, kind in ((False, "covariate"), (True, "target")):
        for power, name in ((0, "unweighted"), (1, "weighted")):
            errors = [error(n_rows, 4, power, True, by_outcome) for n_rows in SIZES]
            show(contrast, SIZES, errors, f"{kind} shift, {name}")
    contrast.set_title("A well-specified polynomial kernel")

    for axes in figure.axes:
        axes.set(xlabel="W" if axes is by_bound else "training rows", ylabel="distance to f")
        axes.legend(fontsize=8)
    drawn = BytesIO()
    figure.savefig(drawn, dpi=90)
    Image.open(drawn).convert("RGB").quantize(64).save(PLOT, optimize=True)


if __name__ == "__main__":
    main()
