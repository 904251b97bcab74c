"""A `command` agent that forwards its request to the `FakeAgent` socket in argv[1], and prints the reply."""

import json
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    request = json.load(sys.stdin) | {"cwd": os.getcwd(), "pid": os.getpid(), "env": dict(os.environ)}
    connection.sendall(json.dumps(request).encode())
    connection.shutdown(socket.SHUT_WR)
    sys.stdout.write(connection.makefile().read())
