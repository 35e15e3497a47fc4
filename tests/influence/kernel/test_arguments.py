import numpy as np
import pytest

from steadfit._core.errors import InputError
from steadfit.influence._kernel import influence_path, most_influential_set

X, Y = [1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 5.0]


@pytest.mark.parametrize("function", [most_influential_set, influence_path])
@pytest.mark.parametrize(
    ("x", "y", "k", "options", "message"),
    [
        ([1, np.nan, 3, 4], Y, 1, {}, "x is nan at position 1"),
        (X, [1, 2, np.inf, 4], 1, {}, "y is inf at position 2"),
        (X, [1, None, 3, 4], 1, {}, "y is nan at position 1"),
        (X, np.ma.masked_equal(Y, 3), 1, {}, "masked"),
        (X, Y[:3], 1, {}, "4 rows but y has 3"),
        (list("abcd"), Y, 1, {}, "real numbers"),
        (np.array(X) * 1j, Y, 1, {}, "real numbers"),
        (np.ones((4, 2)), Y, 1, {}, "single column"),
        ([], [], 1, {}, "At least 2 rows"),
        (X, Y, 0, {}, "at least 1"),
        (X, Y, 1.5, {}, "whole number"),
        (X, Y, True, {}, "whole number"),
        (X, Y, 4, {"ridge": 1.0}, "largest valid k is 3"),
        (X, Y, 10**400, {}, "largest valid k is 3"),
        ([0.1, 0, 0.2, 0], Y, 2, {}, "largest valid k is 1.*ridge"),
        (X, Y, 2, {"weights": [1, 0, 0, 1]}, "largest valid k is 1"),
        ([0, 0, 0, 0], Y, 1, {}, "no slope"),
        (X, Y, 1, {"direction": "down"}, "direction must be"),
        (X, Y, 1, {"ridge": -1.0}, "ridge must be at least 0"),
        (X, Y, 1, {"ridge": np.nan}, "ridge must be a finite"),
        (X, Y, 1, {"weights": [1, -1, 1, 1]}, "negative"),
        (X, Y, 1, {"weights": [1, np.nan, 1, 1]}, "weights is nan"),
    ],
)
def test_bad_input_is_named(function, x, y, k, options, message):
    with pytest.raises(InputError, match=message):
        function(x, y, k, **options)


def test_a_ridge_allows_removing_all_the_variation():
    best = most_influential_set([1, 0, 2, 0], Y, 2, ridge=1.0)
    assert best.rows.tolist() == [0, 2]
    assert best.estimate_after == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize("k", [0, 3, 1.0])
def test_path_refuses_a_size_it_does_not_hold(k):
    with pytest.raises(InputError, match="from 1 to 2"):
        influence_path(X, Y, 2).rows_at(k)
