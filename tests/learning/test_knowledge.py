import numpy as np
import pytest

import ctp_engine as ctp
from ctp_engine.cohort.schema import Schema


@pytest.fixture(scope="module")
def schema(planted):
    return Schema.infer(planted(40, 0))


def test_tiers_forbid_only_the_edges_that_run_backwards(schema):
    every, tiered = (
        ctp.Knowledge(tiers=tiers).constraints(schema).allowed for tiers in ([], [["Sugar"], ["fat", "salt"]])
    )
    lost = {(schema.nodes[cause], schema.nodes[effect]) for effect, cause in np.argwhere(every & ~tiered)}
    assert lost == {("fat", "sugar"), ("salt", "sugar")}


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"required": [["fat", "salt"]], "forbidden": [["fat", "salt"]]}, "'fat' -> 'salt' is also forbidden"),
        ({"required": [["fat", "salt"]], "tiers": [["salt"], ["fat"]]}, "'fat' -> 'salt' goes against the tiers"),
        ({"required": [["fat", "salt"], ["salt", "fat"]]}, "loop: 'fat' -> 'salt' -> 'fat'"),
        ({"required": [["fat", "site"]]}, "only features and events have causes"),
        ({"required": [["fat", "fat"]]}, "its own past"),
        ({"tiers": [["fat"], ["fat"]]}, "'fat' is in two tiers"),
        ({"forbidden": [["fta", "salt"]]}, "'fta', which is not a modelled column"),
        ({"required": ["fat", "salt"]}, "Write it as"),
        ({"needed": []}, "unknown key 'needed'"),
    ],
)
def test_a_contradiction_is_refused_by_name(schema, told, message):
    with pytest.raises(ctp.InputError, match=message):
        ctp.Knowledge.of(told).constraints(schema, feedback=False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("told.toml", 'required = [["a", "b"]]'),
        ("settings.toml", '\ufeffid = "x"\r\n[knowledge]\r\nrequired = [["a", "b"]]'),
        ("told.JSON", '{"required": [["a", "b"]]}'),
    ],
)
def test_knowledge_is_read_from_a_file(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert ctp.Knowledge.of(tmp_path / name) == ctp.Knowledge(required=[("a", "b")])


@pytest.mark.parametrize("text", ["a -> b", "knowledge = 3"])
def test_an_unreadable_file_shows_the_form(tmp_path, text):
    (tmp_path / "told.toml").write_text(text)
    with pytest.raises(ctp.InputError, match="Write it as"):
        ctp.Knowledge.of(tmp_path / "told.toml")


def test_tetrads_tiers_may_forbid_edges_within_them_or_past_the_next(tmp_path):
    (tmp_path / "known.txt").write_text(
        "/knowledge\naddtemporal\n2* b c\n1- a\n3 d\n\nforbiddirect\nc d\nrequiredirect\na b\n"
    )
    forbidden = [["c", "d"], ["a", "d"], ["b", "c"], ["c", "b"]]
    assert ctp.Knowledge.read(tmp_path / "known.txt") == ctp.Knowledge(
        [["a", "b"]], forbidden, [["a"], ["b", "c"], ["d"]]
    )


@pytest.mark.parametrize(("name", "start"), [("known.json", ""), ("known.toml", "tiers = ")])
def test_deep_nesting_gets_a_message(tmp_path, name, start):
    (tmp_path / name).write_text(start + "[" * 100_000)
    with pytest.raises(ctp.InputError, match="cannot be read"):
        ctp.Knowledge.read(tmp_path / name)
