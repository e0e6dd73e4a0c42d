import errno
import json
import os

import pytest
import torch

from ctp_engine.errors import InputError
from ctp_engine.loading import load
from ctp_engine.store import folder
from ctp_engine.store.folder import MANIFEST, WEIGHTS, read_manifest, read_tensors, write_folder


def save(path, version, overwrite=False):
    write_folder(path, "ctp", {"version": version}, {"w": torch.full((3,), float(version))}, overwrite)


def held(path):
    manifest = read_manifest(path)
    assert read_tensors(path, manifest)["w"].tolist() == [manifest.description["version"]] * 3
    return manifest.description["version"]


def fail_at(monkeypatch, call, error):
    """Make the `call`-th write or rename of a save fail."""
    calls = iter(range(100))

    def failing(original):
        def step(*args):
            if next(calls) == call:
                raise error
            return original(*args)

        return step

    monkeypatch.setattr(folder.os, "fsync", failing(os.fsync))
    monkeypatch.setattr(folder.os, "replace", failing(os.replace))


def test_a_folder_holds_only_versioned_json_and_safetensors(tmp_path):
    save(tmp_path / "new" / "model", 1)
    assert sorted(os.listdir(tmp_path / "new" / "model")) == [MANIFEST, WEIGHTS]
    assert json.loads((tmp_path / "new" / "model" / MANIFEST).read_text())["format_version"] == 2
    assert held(tmp_path / "new" / "model") == 1


def test_a_model_is_replaced_only_when_asked_and_other_files_stay(tmp_path):
    save(tmp_path, 1)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds a model"):
        save(tmp_path, 2)
    assert held(tmp_path) == 1
    save(tmp_path, 2, overwrite=True)
    assert held(tmp_path) == 2
    assert sorted(os.listdir(tmp_path)) == [MANIFEST, "notes.txt", WEIGHTS]


@pytest.mark.parametrize("name", ["thesis.txt", MANIFEST])
def test_overwrite_never_touches_what_is_not_a_model(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for path, message in [(tmp_path, "not a model folder"), (tmp_path / name, "is a file")]:
        with pytest.raises(InputError, match=message):
            save(path, 1, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")], ids=repr)
@pytest.mark.parametrize(("call", "survivor"), [(0, 1), (1, 1), (2, 1), (3, 1), (4, 2)])
def test_a_save_that_fails_at_any_step_leaves_a_whole_model(tmp_path, monkeypatch, error, call, survivor):
    save(tmp_path, 1)
    fail_at(monkeypatch, call, error)
    with pytest.raises(InputError if isinstance(error, OSError) else KeyboardInterrupt):
        save(tmp_path, 2, overwrite=True)
    assert held(tmp_path) == survivor
    save(tmp_path, 3, overwrite=True)
    assert held(tmp_path) == 3
    assert sorted(os.listdir(tmp_path)) == [MANIFEST, WEIGHTS]


@pytest.mark.parametrize("call", range(3))
def test_a_failed_first_save_leaves_nothing(tmp_path, monkeypatch, call):
    fail_at(monkeypatch, call, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(InputError, match="No space left"):
        save(tmp_path / "model", 1)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        (WEIGHTS, lambda content: content[:-1], "cut short"),
        (WEIGHTS, lambda content: content[:-1] + b"\0", "altered"),
        (WEIGHTS, None, "missing"),
        (MANIFEST, None, "not a model folder"),
        (MANIFEST, lambda content: content[:50], "cannot be read as JSON"),
        (MANIFEST, lambda content: b"[]", "does not describe"),
        (MANIFEST, lambda content: content.replace(b'"version": 1', b'"version": 5'), "has changed"),
        (MANIFEST, lambda content: content.replace(b'"kind"', b'"sort"'), "has changed"),
        (MANIFEST, lambda content: content.replace(b'"format_version": 2', b'"format_version": 3'), "version 3"),
    ],
)
def test_damage_is_named(tmp_path, name, spoil, message):
    save(tmp_path, 1)
    if spoil:
        (tmp_path / name).write_bytes(spoil((tmp_path / name).read_bytes()))
    else:
        (tmp_path / name).unlink()
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_windows_line_endings_are_no_damage(tmp_path):
    save(tmp_path, 1)
    (tmp_path / MANIFEST).write_bytes((tmp_path / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    assert held(tmp_path) == 1
