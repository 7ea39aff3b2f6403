"""The commands `show` and `merge` on a monitor in PostgreSQL."""

import json
import time

import streammetrics as sm
from streammetrics.cli import main
from streammetrics.monitor import Monitor


def test_show_reads_a_monitor_by_name_and_never_repeats_the_password(server, tmp_path, capsys):
    url = server.fresh_url()
    url += ("&" if "?" in url else "?") + "sslpassword=hush"
    with Monitor(url, sm.Window(sm.ConfusionMatrix(), "1h"), name="fraud") as monitor:
        monitor.log_predictions([1, 2], [1, 1], time=time.time())
        monitor.log_labels([1, 2], [1, 0])
    assert main(["show", url, "--name", "fraud", "--json", "--html", str(tmp_path / "page.html")]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 0.5
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<h1>fraud</h1>" in page and "hush" not in page
    state = str(tmp_path / "state")
    assert main(["merge", url, "--name", "fraud", "-o", state]) == 0
    assert main(["merge", url, state, "--name", "fraud", "-o", state]) == 0 and sm.load(state).count == 4
    sm.Mean().save(state)
    for refused in ([url, state], [url, url]):
        assert main(["merge", *refused, "--name", "fraud", "-o", state]) == 2
    assert main(["show", url, "--name", "absent"]) == 2
    error = capsys.readouterr().err
    assert "absent" in error and "hush" not in error
