"""Writing result files without ever damaging an input or an earlier result."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from steadfit._core.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write `content` (text as UTF-8) so that `path` holds all of it or stays as it was."""
    with drafted(path) as draft:
        draft.write_bytes(as_bytes(content))


def as_bytes(content: str | bytes) -> bytes:
    return content.encode("utf-8", "replace") if isinstance(content, str) else content


@contextmanager
def drafted(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A name to write to. It becomes `path` if the block ends well, and is removed if not."""
    path = os.path.expanduser(path)
    try:
        if _is_stream(Path(path)):
            with tempfile.TemporaryDirectory(prefix="steadfit-") as folder:
                draft = Path(folder, "draft")
                yield draft
                with draft.open("rb") as source, Path(path).open("wb") as stream:
                    shutil.copyfileobj(source, stream)
        else:
            # Writing through a link keeps the link.
            with _replacing(Path(os.path.realpath(path))) as draft:
                yield draft
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a writable folder that has free space."
        ) from error


def is_out_of_space(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_outputs(
    outputs: Iterable[str | os.PathLike[str] | None],
    inputs: Iterable[str | os.PathLike[str] | None],
) -> None:
    """Refuse, before any work, outputs that cannot be written or would overwrite something."""
    sources = {_identity(os.path.expanduser(path)): path for path in inputs if path is not None}
    earlier: dict[object, str | os.PathLike[str]] = {}
    for path in (os.path.expanduser(path) for path in outputs if path is not None):
        if _is_stream(Path(path)):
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


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    draft = target.parent / f".steadfit-{secrets.token_hex(8)}.tmp"
    try:
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb+") as stream:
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
