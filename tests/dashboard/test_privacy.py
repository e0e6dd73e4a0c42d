"""What keeps patients' data on this machine and in its memory."""

import http.client
import sys
import time
from urllib.parse import urlsplit

import pytest
from cachetools import TTLCache

import ctp_engine as ctp
from benchmarks import browsing
from dashboard import visitor
from dashboard.shelf import Shelf

# The dashboard, with Streamlit's lookups and the spooling of uploads replaced by mocks that only leave a line.
WATCHED = """
import sys, tempfile
from streamlit import net_util
from ctp_engine.commands.main import main
net_util.get_external_ip = net_util.get_internal_ip = lambda: print("LOOKED UP", flush=True)
tempfile.SpooledTemporaryFile.rollover = lambda self: print("SPOOLED", flush=True)
main(sys.argv[1:])
"""


def handshake(url, origin):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    connection.request(
        "GET", "/_stcore/stream", headers=upgrade | {"Sec-WebSocket-Key": "A" * 22 + "==", "Origin": origin}
    )
    status = connection.getresponse().status
    connection.close()
    return status


@pytest.mark.browser
def test_a_users_own_settings_let_no_other_site_in_and_nothing_is_looked_up_or_spooled(visit, tmp_path):
    lax = {f"STREAMLIT_SERVER_{name}": "false" for name in ("ENABLE_CORS", "ENABLE_XSRF_PROTECTION")}
    lax["STREAMLIT_SERVER_CORS_ALLOWED_ORIGINS"] = "http://elsewhere.invalid"
    with browsing.serving(browsing.app(program=[sys.executable, "-c", WATCHED]), tmp_path / "log", **lax) as url:
        assert [handshake(url, origin) for origin in (url, "http://elsewhere.invalid")] == [101, 403]
        rows = "".join(f"{row // 5},{row % 5},{row % 17}.25\n" for row in range(150_000))
        tab = visit("fit", url).upload("large.csv", f"id,day,x\n{rows}".encode(), until="30,000 patients")
        tab.page.goto("about:blank")
    assert not {"LOOKED", "SPOOLED"} & set((tmp_path / "log").read_text().split())


def test_an_idle_visitors_uploads_are_dropped_though_nobody_else_comes(monkeypatch):
    idle = visitor.Visitor("token", {"upload": b"patients"})
    monkeypatch.setattr(visitor, "SWEEP_SECONDS", 0.05)
    monkeypatch.setattr(visitor, "_visitors", TTLCache(9, 0.01))
    visitor._visitors["token"] = idle
    visitor._keep_sweeping()
    for _ in range(200):
        time.sleep(0.05 * bool(idle.kept))
    assert not idle.kept


def test_patients_are_on_the_shelf_only_while_they_are_asked_to_be(tmp_path):
    model, patients, shelf = ctp.load("pbc"), ctp.demo_patients("pbc"), Shelf(tmp_path / "own")
    shelf.add("key", "Liver", model)
    assert shelf.open("key")[1] is None
    shelf.keep_patients("key", model, patients)
    again, kept = shelf.open("key")
    assert again.predict(kept, [15]).mean == pytest.approx(model.predict(patients, [15]).mean)
    shelf.keep_patients("key", model, None)
    assert sorted(path.name for path in (tmp_path / "own" / "key").iterdir()) == [
        "entry.json",
        "model.json",
        "weights.safetensors",
    ]
