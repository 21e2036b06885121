import gzip

import pytest

from dispatcher.sandbox import SandboxError
from dispatcher.sandbox.real.images import Image, stage


def saved(folder, names=("example.com/own:1", "own:latest")):
    Image(names, {"bin/run": "#!/bin/sh\n" + "echo\n" * 9000}).write(folder / "saved.tar")
    return (folder / "saved.tar").read_bytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_archive_is_staged_plain_and_its_names_are_read(tmp_path, pack):
    (tmp_path / "given").write_bytes(pack(plain := saved(tmp_path)))

    assert stage(tmp_path / "given", tmp_path / "staged") == ["example.com/own:1", "own:latest"]
    assert (tmp_path / "staged").read_bytes() == plain


@pytest.mark.parametrize(
    "content",
    [
        lambda _: b"",
        lambda _: b"FROM python\n",
        lambda folder: saved(folder)[:20_000],
        lambda folder: gzip.compress(saved(folder))[:-200],
        lambda folder: saved(folder, names=()),
    ],
)
def test_a_file_that_is_no_whole_archive_of_named_images_is_refused(tmp_path, content):
    (tmp_path / "given").write_bytes(content(tmp_path))

    with pytest.raises(SandboxError, match="given is not a whole archive"):
        stage(tmp_path / "given", tmp_path / "staged")


def test_an_unknown_name_is_told_the_known_ones(tmp_path):
    with pytest.raises(SandboxError, match="neither a file nor one of our images: pytorch"):
        stage("tensorflow", tmp_path / "staged")
