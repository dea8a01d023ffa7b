"""The server that hooks start. It takes the ledger's folder, and their conversation's stream."""

import sys

from loop_ledger.commands.record.server.access import Access
from loop_ledger.commands.record.server.server import serve

_IDLE_SECONDS = 300

if __name__ == "__main__":
    serve(sys.argv[1], Access(), idle=_IDLE_SECONDS, ready=lambda: None, started_for=sys.argv[2])
