"""Writing result files without ever damaging an input or an earlier result."""

import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from steadfit._core.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write `content` (text as UTF-8) so that `path` holds all of it or stays as it was."""
    payload = content.encode("utf-8", "replace") if isinstance(content, str) else content
    try:
        if _is_stream(Path(path)):
            Path(path).write_bytes(payload)
        else:
            # Writing through a link keeps the link.
            _replace(Path(os.path.realpath(path)), payload)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a writable folder that has free space."
        ) from error


def check_outputs(
    outputs: Iterable[str | os.PathLike[str] | None],
    inputs: Iterable[str | os.PathLike[str] | None],
) -> None:
    """Refuse, before any work, outputs that cannot be written or would overwrite something."""
    sources = {_identity(path): path for path in inputs if path is not None}
    earlier: dict[object, str | os.PathLike[str]] = {}
    for path in outputs:
        if path is None or _is_stream(Path(path)):
            continue
        identity = _identity(path)
        folder = os.path.dirname(os.path.realpath(path))
        if identity in sources:
            raise InputError(
                f"Writing {path} would overwrite the input {sources[identity]}. "
                "Choose another name."
            )
        if identity in earlier:
            raise InputError(
                f"The outputs {earlier[identity]} and {path} are the same file. "
                "Give each its own name."
            )
        if os.path.isdir(Path(path)):
            raise InputError(f"Cannot write {path}: it is a folder. Name a file inside it.")
        if not os.path.isdir(folder):
            raise InputError(
                f"Cannot write {path}: the folder {folder} does not exist. Create it first."
            )
        if not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {path}: the folder is read-only. Choose another.")
        earlier[identity] = path


def _replace(target: Path, payload: bytes) -> None:
    draft = target.parent / f".steadfit-{secrets.token_hex(8)}.tmp"
    try:
        with draft.open("xb") as stream:
            stream.write(payload)
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _is_stream(path: Path) -> bool:
    """Pipes and devices such as /dev/stdout must be written to, not replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _identity(path: str | os.PathLike[str]) -> object:
    """Equal for two names of one file, whether by symbolic or by hard link."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino
