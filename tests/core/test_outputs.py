import errno
import os

import pytest

from steadfit._core.errors import InputError
from steadfit._core.outputs import check_outputs, write_atomically


def test_a_new_file_has_normal_permissions(tmp_path):
    (tmp_path / "usual").write_text("")
    write_atomically(tmp_path / "new", "Løn\r\n")
    assert (tmp_path / "new").read_bytes() == "Løn\r\n".encode()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_replacing_keeps_links_and_permissions(tmp_path):
    old, link = tmp_path / "old", tmp_path / "link"
    old.write_text("old")
    old.chmod(0o600)
    link.symlink_to(old)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert old.read_text() == "new"
    assert old.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, failure, raised):
    def fail(descriptor):
        raise failure

    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(path, "new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["./data.csv"], "overwrite the input"),
        (["~/data.csv"], "overwrite the input"),
        (["soft"], "overwrite the input"),
        (["hard"], "overwrite the input"),
        (["out", None, "./out"], "same file"),
        (["absent/out"], "does not exist"),
        (["."], "is a folder"),
    ],
)
def test_harmful_outputs_are_refused(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "data.csv").write_text("y\n1\n")
    os.symlink("data.csv", "soft")
    os.link("data.csv", "hard")
    check_outputs(["a", None, "b"], ["data.csv", None])
    with pytest.raises(InputError, match="overwrite the input"):
        check_outputs(["data.csv"], ["~/data.csv"])
    with pytest.raises(InputError, match=message):
        check_outputs(outputs, ["data.csv", None])
