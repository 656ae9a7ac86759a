"""Files appear whole or not at all."""

import pytest

from fastsb.common.files.writing import drafts_for, write_files


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_one_file_in_the_way_stops_all(tmp_path):
    (tmp_path / "b").write_bytes(b"old")
    with pytest.raises(FileExistsError, match="b exists already"):
        write_files(tmp_path, {"a": b"1", "b": b"2"})
    assert contents(tmp_path) == {"b": b"old"}
    write_files(tmp_path, {"a": b"1", "b": b"2"}, overwrite=True)
    assert contents(tmp_path) == {"a": b"1", "b": b"2"}


def test_a_failure_leaves_the_old_file_and_no_draft(tmp_path):
    def fail_halfway():
        with drafts_for(tmp_path, ["a"], overwrite=True) as drafts:
            (drafts / "a").write_bytes(b"half")
            raise OSError("the disk is full")

    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(OSError, match="full"):
        fail_halfway()
    assert contents(tmp_path) == {"a": b"old"}


def test_nothing_is_written_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    with pytest.raises(FileExistsError):
        write_files(tmp_path, {"link": b"1"})
    write_files(tmp_path, {"link": b"1"}, overwrite=True)
    assert contents(tmp_path) == {"link": b"1"}
