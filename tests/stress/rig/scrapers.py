"""Clients of the agent's own port that do not keep up."""

import contextlib
import socket

LAST_CHUNK = b"\r\n0\r\n\r\n"


def request_for(path):
    return f"GET {path} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n".encode()


class SlowScraper:
    """Sends a request, and reads only when told to."""

    def __init__(self, port, request=request_for("/metrics")):
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        self.socket.settimeout(60)
        self.socket.connect(("127.0.0.1", port))
        self.socket.sendall(request)

    def sip(self):
        self.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError, ConnectionError):
            self.socket.recv(8192)

    def finish(self):
        """Reads the rest, and returns whether the answer ends as a whole one does."""
        self.socket.settimeout(60)
        end = b""
        with contextlib.suppress(ConnectionError):
            while data := self.socket.recv(1 << 20):
                end = (end + data)[-len(LAST_CHUNK):]
        return end == LAST_CHUNK

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


def unsent_bytes(port):
    """What waits in the kernel on the sockets of that local port. It is charged to the agent."""
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table][1:]
    return sum(int(row[4].split(":")[0], 16) for row in rows
               if int(row[1].split(":")[1], 16) == port and row[3] != "0A")
