"""A throwaway PostgreSQL server on loopback, from the programs that are installed."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from .streams import eventually

PASSWORD = "only-for-tests-7f3"


def programs():
    """The folder of initdb and postgres. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def _parent(stat):
    with suppress(OSError):  # the process has ended
        return int(stat.read_text().rpartition(")")[2].split()[1])


class Server:
    def __init__(self, *settings):
        self._settings = settings
        self.folder, self._schemas = Path(tempfile.mkdtemp()), count()
        self._options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL does not run as root
            shutil.chown(self.folder, "nobody")
            self._options["user"] = "nobody"
        initdb = [programs() / "initdb", "-D", "data", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256"]
        subprocess.run([*initdb, "--no-sync", "--no-locale", "-E", "UTF8"], check=True, **self._options)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def start(self):
        command = [programs() / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command += [f"--{setting}" for setting in self._settings]
        self._process = None

        def answers():
            if self._process is None or self._process.poll() is not None:  # a killed one may not have let go yet
                self._process = subprocess.Popen(command, **self._options)
            with suppress(self._psycopg().OperationalError):
                return self.run("SELECT 1")

        eventually(answers)

    def kill(self):
        """The server and each of its children, with no chance to write anything more."""
        pid = self._process.pid
        os.kill(pid, signal.SIGSTOP)  # so that it starts no more of them
        children = [stat.parent.name for stat in Path("/proc").glob("[0-9]*/stat") if _parent(stat) == pid]
        for process in [*map(int, children), pid]:
            os.kill(process, signal.SIGKILL)
        self._process.wait()

    def remove(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self.folder)

    def run(self, statement, url=None):
        with self._psycopg().connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def fresh_url(self):
        """Of an empty schema, which is quicker to make than a database."""
        schema = f"test_{next(self._schemas)}"
        self.run(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"

    @staticmethod
    def _psycopg():
        import psycopg

        return psycopg
