"""A relay between the writers and the test's own database, which can lose one message."""

import select
import socket
import socketserver
import threading

# PostgreSQL's reply to a statement that has finished: "C", a length, and the statement's tag.
COMMITTED = b"C\0\0\0\x0bCOMMIT\0"
INSERTED = b"INSERT 0 "


class LossyProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target_port, self.port = target_port, self.server_address[1]
        self.lose = []  # Each of these costs one reply that holds it, and that connection.
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def should_lose(self, reply):
        with self.lock:
            return self.lose and self.lose[-1] in reply and self.lose.pop()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as database:
            other = {database: self.request, self.request: database}
            try:
                while True:
                    for source in select.select(list(other), [], [])[0]:
                        data = source.recv(1 << 16)
                        if not data or (source is database and self.server.should_lose(data)):
                            return
                        other[source].sendall(data)
            except ConnectionError:
                return
