"""A real PostgreSQL server on loopback, for the tests and the benchmark."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import psycopg

PASSWORD = "s3cr3t-pa55"


class Server:
    def __init__(self, *, durable: bool = False) -> None:
        # Killing it loses nothing that reached the OS, and waiting for the disk slows each restart.
        self._fsync = "on" if durable else "off"
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = shutil.which("initdb") or (debian[-1] if debian else None)
        assert initdb, "PostgreSQL is not installed: scripts/test installs it"
        self._programs = Path(initdb).parent
        self.folder = Path(tempfile.mkdtemp(prefix="subgrant-postgres-"))
        # PostgreSQL will not run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._numbers = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

        (self.folder / "password").write_text(PASSWORD)
        certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db"
        leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false"
        for name in ("server", "stranger"):
            files = f"-keyout {name}.key -out {name}.crt"
            command = f"openssl {certificate} {leaf} {files}".split()
            subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        for path in (self.folder, *self.folder.iterdir()) if self._user else ():
            shutil.chown(path, "nobody")
        options = "-D data -U admin -A scram-sha-256 --pwfile password -E UTF8 --no-sync"
        assert self._spawn("initdb", *options.split()).wait() == 0
        self.start()

    def _spawn(self, program: str, *args: str) -> subprocess.Popen[bytes]:
        with open(self.folder / "log", "ab") as log:
            command = [str(self._programs / program), *args]
            return subprocess.Popen(
                command, cwd=self.folder, user=self._user, stdout=log, stderr=log
            )

    def start(self) -> None:
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": self._fsync,
            "ssl": "on",
            "ssl_cert_file": self.folder / "server.crt",
            "ssl_key_file": self.folder / "server.key",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        self._process = self._spawn("postgres", "-D", "data", *options)
        for _ in range(600):
            try:
                self.sql("SELECT")
                return
            except psycopg.OperationalError:
                time.sleep(0.05)
                # It refuses to start while a killed server's processes are still going.
                if self._process.poll() is not None:
                    self._process = self._spawn("postgres", "-D", "data", *options)
        raise TimeoutError((self.folder / "log").read_text())

    def send(self, number: signal.Signals) -> None:
        """Signals the server and each of its processes."""
        pid = self._process.pid
        os.kill(pid, signal.SIGSTOP)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for each in [*map(int, children), pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(each, number)
        if number == signal.SIGKILL:
            self._process.wait()

    def url(self, database: str = "postgres", user: str = "admin") -> str:
        return f"postgres://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"db{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, statement: str, url: str | None = None) -> list[Any]:
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []

    def remove(self) -> None:
        self.send(signal.SIGKILL)
        shutil.rmtree(self.folder)
