"""Builds honest and forged chains from docs/format.md alone, with none of the product's code."""

import base64
import io
import json
from collections import Counter
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.evidence.exports import ExportFile
from ledger.verify.whole import verify_chain
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks

TIME = "2026-01-15T09:30:00.000000Z"


def b64url(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def private_key(label):
    return Ed25519PrivateKey.from_private_bytes(sha256(label.encode()).digest())


def public_key(label):
    return b64url(private_key(label).public_key().public_bytes_raw())


def key_id(label):
    return b64url(
        sha256(canonical({"crv": "Ed25519", "kty": "OKP", "x": public_key(label)})).digest()
    )


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


class Forge:
    """Each key is derived from a label, which by default is the actor's name."""

    def __init__(self, **roles):
        self.lines = []
        self.hashes = []
        self._own = {}
        self._versions = Counter()
        self.trust(
            "ledger.created", {"origin": "example.org/log", "public_key": public_key("owner")}
        )
        for name, role in roles.items():
            self.grant(name, role)

    def grant(self, name, role, label=None, by="owner", **fields):
        data = {"name": name, "role": role, "public_key": public_key(label or name)} | fields
        return self.trust("key.granted", data, by=by)

    def revoke(self, label, by="owner", **fields):
        return self.trust("key.revoked", {"key": key_id(label), "reason": "test"} | fields, by=by)

    def redact(self, seq, **fields):
        return self.trust("ledger.redacted", {"seq": seq, "reason": "test"} | fields)

    def trust(self, event_type, data, by="owner", **options):
        return self.add(by, event_type, "ledger", data, **options)

    def add(
        self,
        actor,
        event_type="team.note",
        stream="s",
        data=None,
        *,
        label=None,
        signed_by=None,
        erased=False,
        respell=lambda raw: raw,
        **overrides,
    ):
        label = label or actor
        seq = len(self.hashes) + 1
        data = data if isinstance(data, bytes) else canonical(data or {})
        salt = sha256(b"%d" % seq).digest()[:16]
        self._versions[stream] += 1
        header = {
            "v": 1,
            "seq": seq,
            "prev": self.hashes[-1] if self.hashes else None,
            "own": self._own.get(label),
            "stream": stream,
            "version": self._versions[stream],
            "type": event_type,
            "actor": actor,
            "key": key_id(label),
            "id": f"e{seq}",
            "recorded_at": TIME,
            "occurred_at": TIME,
            "digest": sha256(salt + data).hexdigest(),
        }
        raw = respell(canonical(header | overrides))
        signature = private_key(signed_by or label).sign(b"ledger/v1\n" + raw)
        self.hashes.append(sha256(b"\0" + raw + signature).hexdigest())
        self._own[label] = self.hashes[-1]
        salt, data = (b"null", b"null") if erased else (b'"%s"' % base64.b64encode(salt), data)
        parts = (raw, base64.b64encode(signature), salt, data)
        self.lines.append(b'{"header":%s,"sig":"%s","salt":%s,"data":%s}' % parts)
        return self

    def attach(self, actor, content, *, present=True, size=None):
        digest = sha256(content).hexdigest()
        if present:
            self.lines.append(
                canonical({"blob": digest, "bytes": base64.b64encode(content).decode()})
            )
        listed = {"name": "file", "sha256": digest, "size": size or len(content)}
        return self.add(actor, data={"_attachments": [listed]})

    @property
    def export(self):
        return b"".join(line + b"\n" for line in self.lines)

    def write(self, path):
        path.write_bytes(self.export)
        return path

    def history(self, **period):
        self.write(path := Path("forged.jsonl"))
        return read_history(Checks(file=str(path)), **period).require_intact()

    def verify(self, **options):
        return verify_bytes(self.export, **options)


def verify_bytes(export, **options):
    return verify_chain(ExportFile(io.BytesIO(export)), **options)
