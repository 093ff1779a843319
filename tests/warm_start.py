"""A `vfr` command that starts in a tenth of the time, for tests that run it from a shell.

`warm_start.py DIRECTORY` imports the program once, writes DIRECTORY/vfr, and forks for each invocation.
"""

import json
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from vfr.cli import main
from vfr.core.model import Model
from vfr.evaluators import evaluators

CLIENT = """#!{python} -IS
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(json.dumps([sys.argv, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    sys.exit((server.recv(1) or b"\\xff")[0])
"""


def preload_modules():
    def build_schemas(model):
        model.model_rebuild(raise_errors=False)
        for subclass in model.__subclasses__():
            build_schemas(subclass)

    list(evaluators())
    build_schemas(Model)
    for name in main.list_commands(None):
        main.get_command(None, name)
    for module in (
        "vfr.__main__",
        "vfr.panel.client",
        "shacl",
        "cryptography.hazmat.primitives.asymmetric.ed25519",
    ):
        with suppress(ImportError):
            import_module(module)


def handle_client(client):
    """Run the command that `client` requests in this process, and send its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, descriptor in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(descriptor, number)
    sys.stdin, sys.stdout, sys.stderr = (os.fdopen(n, "w" if n else "r", closefd=False) for n in range(3))
    sys.argv, directory, environment = json.loads(client.makefile().readline())
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    status = 255
    try:
        sys.modules["vfr.__main__"].run()
    except SystemExit as system_exit:
        status = system_exit.code
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    client.send(bytes([status]))


def serve_forever(directory):
    preload_modules()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.create_server(address := str(directory / "socket"), family=socket.AF_UNIX)
    (directory / "vfr").write_text(CLIENT.format(python=sys.executable, address=address))
    (directory / "vfr").chmod(0o755)
    print("ready", flush=True)
    while True:
        with server.accept()[0] as client:
            if not os.fork():
                try:
                    handle_client(client)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    serve_forever(Path(sys.argv[1]))
