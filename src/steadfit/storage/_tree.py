"""A tree of values as JSON plus named tensors, and back.

Every JSON object is a tag that says how to read its contents, so no user text is taken for one.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

Tensors = dict[str, np.ndarray]


def pack(value: Any, tensors: Tensors) -> Any:
    """`value` as strict JSON. Its numeric arrays are added to `tensors`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [pack(item, tensors) for item in value]
    if isinstance(value, tuple):
        return {"tuple": pack(list(value), tensors)}
    if isinstance(value, Mapping):
        return {"dict": [pack(list(pair), tensors) for pair in value.items()]}
    if hasattr(value, "__array__"):
        return _pack_array(np.asarray(value), tensors)
    raise TypeError(f"a value of type {type(value).__name__}")


def unpack(node: Any, tensors: Tensors) -> Any:
    """The inverse of `pack`."""
    match node:
        case list():
            return [unpack(item, tensors) for item in node]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(unpack(items, tensors))
        case {"dict": list(pairs)}:
            return dict(unpack(pairs, tensors))
        case {"tensor": str(name)}:
            return tensors[name]
        case {"text": list(cells), "shape": list(shape)}:
            return np.array(cells, dtype=str).reshape(shape)
        case {"objects": list(cells), "shape": list(shape)}:
            return np.fromiter(unpack(cells, tensors), dtype=object).reshape(shape)
        case dict():
            raise ValueError("an entry of an unknown kind")
    return node


def _pack_array(array: np.ndarray, tensors: Tensors) -> dict[str, Any]:
    if array.dtype.kind in "UO":
        tag = "text" if array.dtype.kind == "U" else "objects"
        return {tag: pack(array.ravel().tolist(), tensors), "shape": list(array.shape)}
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise TypeError(f"an array of type {array.dtype}")
    name = str(len(tensors))
    # safetensors copies the buffer as it lies, whatever its strides.
    tensors[name] = np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")
    return {"tensor": name}
