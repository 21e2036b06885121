"""Holds a cluster's namespaces, and makes sockets in them: one for each byte on its standard input.

It is run by its path, so that it starts without importing the package.
"""

import socket

if __name__ == "__main__":
    with socket.socket(fileno=0) as supervisor:
        while supervisor.recv(1):
            with socket.socket() as made:
                socket.send_fds(supervisor, [b"."], [made.fileno()])
