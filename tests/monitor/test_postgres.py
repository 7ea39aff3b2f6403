"""What only PostgreSQL has. The tests that take `place` run on it too."""

import os
import pickle
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.writing import write_batch as posting

from .server import PASSWORD, Server
from .streams import START, counts, eventually, plain


@pytest.fixture
def url(server):
    return server.fresh_url()


def test_a_database_holds_monitors_by_name(url):
    with pytest.raises(FileNotFoundError, match="no such monitor"):
        Monitor(url)
    odd = "x'; \"%s ? @"
    Monitor(url, plain(), name=odd).log_labels(1, 1)
    assert counts(Monitor(url)) == {"pending_labels": 1}  # the only one needs no name
    Monitor(url, plain(sm.Regression()), name="prices").log_predictions(1, 2.5)
    assert counts(pickle.loads(pickle.dumps(Monitor(url, name="prices")))) == {"pending_predictions": 1}
    with pytest.raises(FileNotFoundError, match=r"name= with one of \['prices'"):
        Monitor(url)
    with pytest.raises(sm.MergeError, match=r"prices in postgresql://tester@127\.0\.0\.1.* other settings"):
        Monitor(url, plain(), name="prices")
    with pytest.raises(PermissionError, match="read-only"):
        Monitor(url, name=odd, read_only=True).log_labels(2, 1)


def test_any_text_is_an_id_a_label_or_a_key(url):
    texts = ["", "'", '"', "%s", "?", "@halves", "a\nb", "\\n", "\0", "null", "1", "a,b", "]", "😀", '{"digits": "1"}']
    window = plain(sm.GroupBy(sm.ConfusionMatrix()))
    monitor = Monitor(url, window)
    monitor.log_predictions(texts, texts, by=texts, time=START)
    monitor.log_labels(texts, texts)
    monitor.log_labels(texts, texts[::-1], replace=True)
    assert monitor.snapshot() == window.update(texts[::-1], texts, by=texts, time=START)
    with pytest.raises(sm.InputError, match="too long"):
        monitor.log_labels(os.urandom(4000).hex(), "a")


def test_time_comes_from_the_server(url, monkeypatch):
    monitor, now = Monitor(url, plain()), time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now + 10**7)
        patch.setattr(time, "time_ns", lambda: int(now + 10**7) * 10**9)
        monitor.log_predictions(1, 1)
        with monitor.buffered() as log:
            log.log_predictions(2, 1)
    assert monitor.scores().count == 2 and abs(monitor.coverage()[-1].end.timestamp() - now) < 7200


def test_a_writer_that_stalls_holds_up_no_other(url, monkeypatch):
    slow, quick, save = Monitor(url, plain()), Monitor(url), posting.WriteBatch.save
    quick.log_predictions(0, 1, time=START)

    def save_late(self):
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(quick.log_predictions, 2, 1, time=START).result(30)
        assert counts(quick) == {"pending_predictions": 2}
        save(self)

    monkeypatch.setattr(posting.WriteBatch, "save", save_late)
    slow.log_predictions(1, 1, time=START)
    assert counts(quick) == {"pending_predictions": 3}


def test_a_lost_connection_is_a_clear_error_and_the_monitor_reconnects(server, url, monkeypatch):
    monitor, idle, save = Monitor(url, plain()), Monitor(url), posting.WriteBatch.save
    monitor.log_labels(0, 1)
    monkeypatch.setattr(posting.WriteBatch, "save", lambda self: (monkeypatch.undo(), server.kill(), save(self)))
    try:
        for _ in ("in the middle of a call", "while the server is down"):
            with pytest.raises(ConnectionError, match=r"No connection to PostgreSQL.*can be made again") as caught:
                monitor.log_labels(1, 1)
            assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    finally:
        server.start()
    monitor.log_labels(1, 1)
    assert counts(idle) == {"pending_labels": 2}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda url: url.replace(PASSWORD, PASSWORD + "x"),
        lambda url: url.replace(PASSWORD, PASSWORD + "%zz"),
        lambda url: url.replace("/postgres?", "/nowhere?"),
        lambda url: url.replace(f":{PASSWORD}", "").replace("/postgres?", f"/nowhere?password={PASSWORD}&"),
        lambda url: url + "&unknown=1",
        lambda url: url.replace("postgresql:", "postgresql+psycopg:"),
        lambda url: url.replace("//", "/"),
        lambda url: url,
    ],
)
def test_no_error_shows_the_password(url, mistake):
    with pytest.raises((OSError, sm.InputError)) as caught:
        Monitor(mistake(url))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)


@pytest.mark.parametrize("mark", "@/")
def test_a_password_that_is_not_escaped_is_refused_before_connecting(url, mark, monkeypatch):
    monkeypatch.setattr("psycopg.connect", None)
    with pytest.raises(sm.InputError, match="write @ as %40") as caught:
        Monitor(url.replace(PASSWORD, f"a{mark}{PASSWORD}"))
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_no_repr_shows_the_password(url):
    monitor = Monitor(url, plain(), name="fraud")
    with monitor.buffered() as log:
        assert "fraud in postgresql://tester@" in repr(monitor) and PASSWORD not in repr(
            [monitor, log, monitor._view()]
        )


def test_a_later_schema_and_a_name_for_a_file_are_refused(server, url, path):
    Monitor(url, plain())
    server.run("UPDATE streammetrics_monitors SET version = 4", url)
    with pytest.raises(sm.FormatError, match=r"version 4.*Upgrade"):
        Monitor(url)
    with pytest.raises(sm.InputError, match="name picks a monitor"):
        Monitor(path, plain(), name="fraud")


def test_a_failover_is_followed_to_the_server_that_can_write(server):
    old = Server("fsync=off")
    old.start()
    try:
        for each in (old, server):
            each.run("CREATE SCHEMA failover")
            Monitor(f"{each.url}?options=-csearch_path%3Dfailover", plain())
        url = f"{old.url}?options=-csearch_path%3Dfailover"
        both, alone = Monitor(url.replace("/postgres?", f",127.0.0.1:{server.port}/postgres?")), Monitor(url)
        both.log_labels(0, 1)

        def demote(value):
            old.run(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            old.run("SELECT pg_reload_conf()")
            eventually(lambda: old.run("SHOW default_transaction_read_only") == [(value,)])

        demote("on")
        both.log_labels([1, 2], [1, 1])
        assert counts(Monitor(f"{server.url}?options=-csearch_path%3Dfailover")) == {"pending_labels": 2}
        with pytest.raises(PermissionError, match=r"read-only.*can be made again"):
            alone.log_labels(1, 1)
        assert counts(alone) == {"pending_labels": 1}
        demote("off")
        alone.log_labels(1, 1)
        assert counts(alone) == {"pending_labels": 2}
    finally:
        old.remove()


def test_a_read_behind_a_table_lock_times_out(url, monkeypatch):
    import psycopg

    monkeypatch.setattr("streammetrics.monitor.storage.postgres.PATIENCE", 0.2)
    monitor = Monitor(url, plain())
    with psycopg.connect(url) as other:
        other.execute("LOCK TABLE streammetrics_1_counts")
        with pytest.raises(TimeoutError, match="held a lock"):
            monitor.stats()
    assert counts(monitor) == {}


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_of_another_encoding(server, encoding):
    server.run(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    url, texts = server.url.removesuffix("postgres") + encoding.lower(), ["Köln", "日本"]
    window = plain(sm.GroupBy(sm.ConfusionMatrix()))
    Monitor(url, window, name="größe").log_predictions(texts, texts, by=texts, time=START)
    (monitor := Monitor(url)).log_labels(texts, texts)
    assert monitor.snapshot() == window.update(texts, texts, by=texts, time=START)


def test_an_error_does_not_show_that_the_password_is_the_name_of_the_user(url):
    errors = []
    for password in ("tester", "another"):
        with pytest.raises(ConnectionError, match="authentication failed") as caught:
            Monitor(url.replace(PASSWORD, password))
        errors.append(str(caught.value))
    assert errors[0] == errors[1]
