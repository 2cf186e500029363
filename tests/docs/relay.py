"""The client of `fork_server.py`. Installed on PATH under a program's name, it forwards its arguments and streams."""

import json
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(os.environ["DOCS_SOCKET"])
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(json.dumps([sys.argv, dict(os.environ), os.path.realpath(".")]).encode() + b"\n")
    sys.exit(int(connection.makefile().readline() or 1))
