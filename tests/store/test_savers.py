"""Savers that meet, or are killed, and models in zip files."""

import multiprocessing
import os

import pytest
import torch

import ctp_engine as ctp
from ctp_engine.store.folder import read_model, write_folder


def save(path, number):
    write_folder(path, "ctp", {"number": number}, {"w": torch.full((500,), float(number))}, overwrite=True)


def in_process(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def test_of_savers_at_once_one_whole_model_wins_at_every_moment(tmp_path):
    save(path := tmp_path / "model", 0)
    savers = [in_process(lambda first=first: [save(path, first + turn) for turn in range(100)]) for first in (100, 200)]
    while True:
        is_over = not any(saver.is_alive() for saver in savers)
        manifest, tensors = read_model(path)
        assert tensors["w"][0] == manifest.description["number"]
        if is_over:
            break
    assert [saver.exitcode for saver in savers] == [0, 0]
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["model", "model.json", "weights.safetensors"]


@pytest.mark.parametrize("exists", [False, True])
def test_the_next_save_clears_what_a_killed_one_left(tmp_path, exists):
    def killed():
        os.replace = lambda *_: os._exit(9)
        save(tmp_path / "model", 1)

    if exists:
        (tmp_path / "model").mkdir()
    in_process(killed).join()
    assert list(tmp_path.rglob(".*"))
    save(tmp_path / "model", 2)
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["model", "model.json", "weights.safetensors"]


def test_a_zip_file_opens_like_its_folder(tmp_path):
    model = ctp.load("icu")
    (tmp_path / "icu.zip").write_bytes(model.to_zip())
    assert ctp.load(tmp_path / "icu.zip").card == ctp.load(model.to_zip()).card == model.card
    with pytest.raises(ctp.InputError, match="not a whole zip file"):
        ctp.load(model.to_zip()[:-50])
