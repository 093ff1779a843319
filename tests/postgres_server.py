"""A temporary PostgreSQL server on loopback, with default durability settings and a made-up password."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg

PASSWORD = "made-up-secret"


def find_program(name):
    """Return the path of the server program `name`. Debian does not put these on the PATH."""
    debian_paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if not (path := shutil.which(name) or (debian_paths and debian_paths[-1])):
        raise RuntimeError(f"PostgreSQL's {name} was not found: install the server's programs")
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_sql(url, statement, *values):
    """Execute `statement`, which may be a script if there are no `values`, and return its rows, if any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


class Server:
    def __init__(self, directory, primary=None):
        """Initialize a cluster in `directory` or, given the server `primary`, a standby of it."""
        self.directory, self.port, self._database_numbers = directory, find_free_port(), count(1)
        self._process_options = {"cwd": directory}
        (directory / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL does not run as root
            self._process_options |= {"user": "nobody", "extra_groups": []}
            for path in (directory, directory / "password"):
                shutil.chown(path, "nobody")
        options = ["-D", "data", "-U", "owner", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8"]
        command = [find_program("initdb"), *options, "--no-locale", "--no-sync"]
        if primary:
            command = [
                find_program("pg_basebackup"),
                "-D",
                "data",
                "-d",
                primary.get_url(),
                "-RN",
                "-c",
                "fast",
            ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._process_options)

    def get_url(self, database="postgres", user="owner", port=None):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def create_database(self, options=""):
        run_sql(
            self.get_url(), f"CREATE DATABASE {(name := f'ledger_{next(self._database_numbers)}')} {options}"
        )
        return self.get_url(name)

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self._process, deadline = None, time.monotonic() + 60
        while time.monotonic() < deadline:
            # After a kill, the server fails to start until all its old processes have exited.
            if self._process is None or self._process.poll() is not None:
                with (self.directory / "log").open("a") as log:
                    self._process = subprocess.Popen(
                        [find_program("postgres"), *options], stderr=log, **self._process_options
                    )
            with suppress(psycopg.OperationalError):
                return run_sql(self.get_url(), "SELECT")
            time.sleep(0.03)
        raise RuntimeError(f"the server did not start:\n{(self.directory / 'log').read_text()[-2000:]}")

    def kill(self):
        """Send SIGKILL to the server and each of its children, which have separate process groups."""
        self._process.send_signal(signal.SIGSTOP)
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{self._process.pid}\n" in status.read_text():
                    os.kill(int(status.parent.name), signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()


@contextmanager
def start_server(primary=None):
    with tempfile.TemporaryDirectory(prefix="vfr-postgres-") as directory:
        server = Server(Path(directory), primary)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def run_pgbouncer(server, pool_size):
    """Yield the port of a PgBouncer in transaction mode, with `pool_size` connections to each database."""
    port = find_free_port()
    with tempfile.TemporaryDirectory(prefix="vfr-pgbouncer-") as directory:
        Path(directory).chmod(0o755)
        Path(directory, "users.txt").write_text(f'"owner" "{PASSWORD}"\n')
        Path(directory, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users.txt\nserver_round_robin = 1\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\n"
        )
        command = [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", "-q", "pgbouncer.ini"]
        with subprocess.Popen(command, **server._process_options | {"cwd": directory}) as process:
            try:
                wait_until(lambda: is_reachable(server.get_url(port=port)))
                yield port
            finally:
                process.kill()


def is_reachable(url):
    with suppress(psycopg.OperationalError):
        return run_sql(url, "SELECT 1")


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.02)
    return result


def create_login(url, name):
    """Create the role `name` with no privileges, and return `url` with that role as its user."""
    run_sql(url, f"DROP ROLE IF EXISTS {name}; CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    return url.replace("//owner:", f"//{name}:")


def get_database_name(url):
    return url.rpartition("/")[2]
