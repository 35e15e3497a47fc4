import numpy as np
import pandas as pd
import pytest

import steadfit

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["y", "x", "z"])


@pytest.mark.parametrize(
    ("term", "multipliers"),
    [
        ("x--z", [0, 1, 1]),
        ("x + -2*z", [0, 1, -2]),
        ("-x - 1e-1 * z + Intercept ", [1, -1, -0.1]),
    ],
)
def test_every_sign_of_a_contrast_counts(term, multipliers):
    design = np.column_stack([np.ones(len(FRAME)), FRAME.x, FRAME.z])
    expected = np.linalg.lstsq(design, FRAME.y)[0] @ multipliers
    result = steadfit.audit("y ~ x + z", FRAME, term=term, findings="none")
    assert result.estimate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"term": "x - 1"}, "as `threshold`"),
        ({"term": "x - "}, "Cannot read the term"),
        ({"term": ""}, "Cannot read the term"),
        ({"term": 3}, "`term` must be"),
        ({"term": {"x": "one"}}, "`term` must be"),
        ({"alpha": "5%"}, "`alpha` must"),
        ({"threshold": None}, "`threshold` must"),
        ({"share": "1%"}, "`share` must"),
        ({"effort": None}, "`effort` must"),
        ({"findings": None}, "Unknown finding"),
    ],
)
def test_unusable_options_are_refused_by_name(options, message):
    with pytest.raises(steadfit.InputError, match=message):
        steadfit.audit("y ~ x + z", FRAME, **options)


def test_the_best_single_row_is_called_optimal_only_if_it_is():
    """One row has such leverage in a control that fixed residuals understate it."""
    x, z, y = np.random.default_rng(0).normal(size=(3, 21_000))
    x[0], z[0], y[0] = 2e3, 3e4, 2e3
    result = steadfit.audit(
        "y ~ x + z", pd.DataFrame({"y": y, "x": x, "z": z}), k=1, findings="none", effort=0.01
    )
    design = np.column_stack([x, z, np.ones(len(x))])
    inverse = np.linalg.pinv(design)
    residuals, leverage = y - design @ (inverse @ y), (design * inverse.T).sum(axis=1)
    changes = -inverse[0] * residuals / (1 - leverage)
    for move, best in zip(
        (result.largest_decrease, result.largest_increase),
        (changes.min(), changes.max()),
        strict=True,
    ):
        assert move.is_optimal == np.isclose(move.change, best, rtol=1e-6, atol=0)
