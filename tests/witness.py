"""A small witness on the loopback address, written from C2SP tlog-witness and RFC 9162 alone."""

import base64
import struct
import threading
import time
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

from tests.forge import private_key


def b64(raw):
    return base64.b64encode(raw).decode()


def witness_key(name, public_key, kind=b"\4"):
    key_id = sha256(name.encode() + b"\n" + kind + public_key).digest()[:4]
    return f"{name}+{key_id.hex()}+{b64(kind + public_key)}"


def is_consistent(old_size, old_root, size, root, path):
    if old_size in (0, size):
        return not path and (old_size == 0 or old_root == root)
    if old_size & (old_size - 1) == 0:
        path = [old_root, *path]
    first = old_size - 1
    second = size - 1
    while first & 1:
        first = first >> 1
        second = second >> 1
    old = new = path[0]
    for node in path[1:]:
        if first & 1 or first == second:
            old, new = (sha256(b"\1" + node + part).digest() for part in (old, new))
            while first and not first & 1:
                first = first >> 1
                second = second >> 1
        else:
            new = sha256(b"\1" + new + node).digest()
        first = first >> 1
        second = second >> 1
    return (old, new, second) == (old_root, root, 0)


class Witness:
    """`logs` are the verifier keys that it knows. `answer`, if set, is all that it ever says."""

    def __init__(self, name, *logs):
        self.name = name
        self.logs = list(logs)
        self.seen = {}
        self.requests = 0
        self.answer = None
        self.clock = time.time
        self.fork_status = 422
        self.key = witness_key(name, private_key(name).public_key().public_bytes_raw())

    def cosignature(self, note):
        now = int(self.clock())
        text = note[: note.rindex("\n\n") + 1]
        signature = self.sign(now, text)
        signed = bytes.fromhex(self.key.split("+")[1]) + now.to_bytes(8) + signature
        return f"\N{EM DASH} {self.name} {b64(signed)}\n"

    def sign(self, now, text):
        return private_key(self.name).sign(f"cosignature/v1\ntime {now}\n{text}".encode())

    def send(self, file, text):
        file.write(text.encode())

    def add_checkpoint(self, body):
        head, note = body.split("\n\n", 1)
        old_line, *path = head.split("\n")
        origin, size, root = note.split("\n")[:3]
        old, size, root = int(old_line.removeprefix("old ")), int(size), base64.b64decode(root)
        if not (keys := [key for key in self.logs if key.startswith(origin + "+")]):
            return 404, ""
        if not any(_is_signed(note, key) for key in keys):
            return 403, ""
        seen_size, seen_root = self.seen.get(origin, (0, b""))
        if old > size:
            return 400, ""
        if old != seen_size:
            return 409, f"{seen_size}\n"
        if not is_consistent(old, seen_root, size, root, [base64.b64decode(n) for n in path]):
            return (self.fork_status if old == size else 422), f"{seen_size}\n"
        self.seen[origin] = (size, root)
        return 200, self.cosignature(note)

    def __enter__(self):
        witness = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                witness.requests += 1
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                assert self.path == "/add-checkpoint"
                status, text, *headers = witness.answer or witness.add_checkpoint(body)
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                witness.send(self.wfile, text)

            do_GET = do_POST  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.line = f"witness {self.name} {self.key} {self.url}\n"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class PostQuantumWitness(Witness):
    def __init__(self, name, *logs):
        super().__init__(name, *logs)
        self._private = MLDSA44PrivateKey.from_seed_bytes(sha256(name.encode()).digest())
        self.key = witness_key(name, self._private.public_key().public_bytes_raw(), b"\6")

    def sign(self, now, text):
        origin, size, root = text.encode().split(b"\n")[:3]
        layout = f">12s{len(self.name) + 1}pQ{len(origin) + 1}pQQ32s"
        fields = (self.name.encode(), now, origin, 0, int(size), base64.b64decode(root))
        return self._private.sign(struct.pack(layout, b"subtree/v1\n", *fields))


def _is_signed(note, key):
    text, _, lines = note.rpartition("\n\n")
    public_key = Ed25519PublicKey.from_public_bytes(base64.b64decode(key.split("+", 2)[2])[1:])
    try:
        public_key.verify(base64.b64decode(lines.split()[2])[4:], f"{text}\n".encode())
    except InvalidSignature:
        return False
    return True
