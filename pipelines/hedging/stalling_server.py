"""An HTTP server on this machine whose chunks are synthetic, and which sometimes stalls."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHUNK = 1000
"""Bytes. Those of chunk n all have the value n % 256."""
USUAL, STALL = 0.05, 5.0
"""Seconds."""
STALLING = 0.03


class Chunks(BaseHTTPRequestHandler):
    rng = random.Random(0)

    def do_GET(self):
        time.sleep(STALL if self.rng.random() < STALLING else USUAL)
        with suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(bytes([int(self.path[1:]) % 256]) * CHUNK)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def stalling_server() -> Iterator[str]:
    """Its URL, to which a chunk's number is added."""
    with Server(("127.0.0.1", 0), Chunks) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
