import pytest

from tests.commands.sharing.laptops import Site


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


@pytest.fixture
def dana(site):
    return site.laptop("dana")
