import json

import numpy as np
import pytest
import safetensors.numpy

from steadfit.storage._tree import pack, unpack


def round_trip(value):
    tensors = {}
    text = json.dumps(pack(value, tensors), allow_nan=False)
    return unpack(json.loads(text), safetensors.numpy.load(safetensors.numpy.save(tensors)))


def test_plain_values():
    tree = {"float": "nan", 3: [None, True, 2**70, (64, 64)], "é": {"x": -np.inf, "y": np.nan}}
    assert repr(round_trip(tree)) == repr(tree)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(9)[::-2],
        np.array([np.nan, np.inf], dtype=np.float32),
        np.array(2.5),
        np.empty((0, 3)),
        np.array([True, False]),
        np.array([["Løn", ""]]),
        np.array(["a", None, 1], dtype=object),
    ],
)
def test_arrays(array):
    np.testing.assert_array_equal(round_trip({"a": [array]})["a"][0], array, strict=True)
