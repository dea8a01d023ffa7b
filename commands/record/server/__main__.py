"""The server that hooks start for themselves. Its one argument is the ledger's folder."""

import sys

from loop_ledger.commands.record.server.access import Access
from loop_ledger.commands.record.server.server import serve

_IDLE_SECONDS = 300

if __name__ == "__main__":
    serve(sys.argv[1], Access(), idle=_IDLE_SECONDS, ready=lambda: None, for_hooks=True)
