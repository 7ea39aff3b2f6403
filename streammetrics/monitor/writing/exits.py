"""Writing the queues of buffered logs before the process ends: at exit, in a worker, and on SIGTERM."""

import atexit
import multiprocessing.util
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakKeyDictionary

is_ending = False  # From then on a call is written before it returns, since no later flush would come.
_logs: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()
_is_terminating = _may_terminate = False


def watch(log: Any, after_fork: Callable[[Any], None]) -> None:
    """Flush an open log before the process ends, and call `after_fork(log)` in a forked child."""
    _logs[log] = after_fork
    _swap_handler(signal.SIG_DFL, _on_sigterm)


def watch_worker() -> None:
    """A worker of multiprocessing ends without running `atexit`, and forgets its parent's finalizers."""
    if multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, _flush_all, exitpriority=100)


def forget(log: Any) -> None:
    _logs.pop(log, None)
    if not _logs and not _is_terminating:
        _swap_handler(_on_sigterm, signal.SIG_DFL)


def _swap_handler(old: Any, new: Any) -> None:
    if signal.getsignal(signal.SIGTERM) is old:
        with suppress(ValueError):  # Only the main thread can set a handler.
            signal.signal(signal.SIGTERM, new)


@atexit.register
def _flush_all() -> None:
    global is_ending
    is_ending = True
    with ExitStack() as flushing:  # One that fails must not stop the others.
        for log in list(_logs):
            flushing.callback(log.flush)


def _on_sigterm(number: int, _: Any) -> None:
    """Start a thread that writes, since the code that was interrupted may hold a lock that writing needs."""
    global _is_terminating
    if signal.getsignal(number) is not _on_sigterm and not _is_terminating:
        return  # The program's own handler has called this one, and it decides whether to end.
    if _may_terminate:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # The first process of a container outlives the signal.
    if not _is_terminating:
        _is_terminating = True
        with suppress(RuntimeError):  # Python is shutting down, and flushes as it does.
            threading.Thread(target=_flush_and_terminate, args=[threading.get_ident()], daemon=True).start()


def _flush_and_terminate(main_thread: int) -> None:
    global _may_terminate
    try:
        _flush_all()
    except Exception:
        traceback.print_exc()
    _may_terminate = True
    while True:  # A signal that comes just before a thread blocks does not wake it.
        signal.pthread_kill(main_thread, signal.SIGTERM)
        time.sleep(0.1)


def _in_child() -> None:
    global is_ending, _is_terminating, _may_terminate
    is_ending = _is_terminating = _may_terminate = False
    for log, after_fork in list(_logs.items()):
        after_fork(log)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
