"""A webhook on the loopback interface."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Webhook(HTTPServer):
    """Keeps what is posted to it, unless it is told to refuse."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.alerts, self.status = [], 200
        self.url = f"http://127.0.0.1:{self.server_port}/hook/SECRET?token=SECRET"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.alerts.append(body)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass
