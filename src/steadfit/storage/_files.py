"""Saving and loading. A file chooses among a fixed table of classes, and supplies only data."""

import hashlib
import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from steadfit._core.errors import InputError
from steadfit._core.outputs import write_atomically
from steadfit._version import __version__
from steadfit.storage._tree import Tensors, pack, unpack

FORMAT = "steadfit"
# Each format only adds to the last, and whatever it adds has a default that older files take.
FORMAT_VERSION = 3
# Each class with its package, which is imported only when a model of that class is met.
STORABLE = {
    "RegionRegressor": "steadfit.rules",
    "ClusterwiseRegressor": "steadfit.rules",
    "TargetShiftKernelRidge": "steadfit.shift",
    "TargetShiftKernelClassifier": "steadfit.shift",
    "PrototypeEnsembleClassifier": "steadfit.subgroups",
    "BackboneClassifier": "steadfit.subgroups",
}

_HEADER_START = b'{"__metadata__"'
_DAMAGED = "it is damaged or cut short. Copy it again, or save the model again."
_FOREIGN = "it is not a Steadfit model. Name a file written by --save or steadfit.save."


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, with its encodings, to `path`. A failed save leaves the old file."""
    name = type(model).__name__
    if name not in STORABLE or type(model) is not _class_named(name):
        raise InputError(
            f"Cannot save a {name}. Call save(model, path) with a fitted {' or '.join(STORABLE)}."
        )
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    params = {key: _portable(value) for key, value in model.get_params(deep=False).items()}
    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise InputError(f"Cannot save a {name} that is not fitted. Call fit first.") from error
    state = model._state()
    tensors: Tensors = {}
    try:
        trees = {"params": pack(params, tensors), "state": pack(state, tensors)}
    except TypeError as error:
        raise InputError(
            f"Cannot save this {name}: it holds {error}. Use numbers and text instead."
        ) from error
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "steadfit_version": __version__,
        "class": name,
        **{key: json.dumps(tree, separators=(",", ":")) for key, tree in trees.items()},
    }
    metadata["sha256"] = _digest(metadata, tensors)
    write_atomically(Path(path).expanduser(), safetensors.numpy.save(tensors, metadata))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`. Nothing in the file is imported or executed."""
    try:
        return _built(*_contents(Path(path).expanduser()))
    except InputError as error:
        cause: Exception = error
        reason = str(error)
    except FileNotFoundError as error:
        cause, reason = error, "there is no such file. Check its name and folder."
    except OSError as error:
        cause, reason = error, f"{error.strerror or error}. Check its permissions."
    raise InputError(f"Cannot load {path}: {reason}") from cause


def _class_named(name: str) -> Any:
    return getattr(import_module(STORABLE[name]), name)


def _portable(param: Any) -> Any:
    """Callbacks and random generators serve only fitting, and are not data."""
    is_live = callable(param) or isinstance(param, np.random.RandomState | np.random.Generator)
    return None if is_live else param


def _contents(path: Path) -> tuple[dict[str, str], Tensors]:
    if path.exists() and not path.is_file():
        raise InputError("it is a folder or a stream. Name a model file.")
    with path.open("rb") as stream:
        start = stream.read(8 + len(_HEADER_START))
    # The header follows its length: eight bytes, of which the last four are always zero.
    if not (bytes(4) + _HEADER_START).startswith(start[4:]):
        raise InputError(_FOREIGN)
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError, AttributeError) as error:
        raise InputError(_DAMAGED) from error
    if metadata.pop("sha256", None) != _digest(metadata, tensors):
        raise InputError(_DAMAGED)
    return metadata, tensors


def _check_format(metadata: dict[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise InputError(_FOREIGN)
    try:
        version = int(metadata["format_version"])
    except (KeyError, ValueError) as error:
        raise InputError(_DAMAGED) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"it is in format {version}, which is newer than the format {FORMAT_VERSION} that "
            f"Steadfit {__version__} reads. Upgrade Steadfit."
        )


def _built(metadata: dict[str, str], tensors: Tensors) -> Any:
    name = metadata.get("class", "")
    versions = (
        f"Steadfit {metadata.get('steadfit_version', '')[:20]} wrote it, and this is "
        f"{__version__}. Upgrade Steadfit, or fit the model again."
    )
    if name not in STORABLE:
        raise InputError(f"it holds an unknown kind of model, {name[:60]!r}. {versions}")
    kind = _class_named(name)
    try:
        model = kind(**unpack(json.loads(metadata["params"]), tensors))
        model._restore(unpack(json.loads(metadata["state"]), tensors))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"its contents do not form a {name}. {versions}") from error
    return model


def _digest(metadata: dict[str, str], tensors: Tensors) -> str:
    """safetensors has no checksum, so a flipped bit would silently change a coefficient."""
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()
