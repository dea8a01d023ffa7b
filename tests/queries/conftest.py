import pytest

from tests.queries.support import keep_tails_in_memory


@pytest.fixture(params=["file", "memory"])
def either_way(request, monkeypatch):
    """New entries go into a new cache file, or stay in memory beside the old one."""
    if request.param == "memory":
        keep_tails_in_memory(monkeypatch)
