import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.postgres import Server, needs_postgres
from tests.support import Project, isolate

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A background job ignores these, and the processes that tests signal would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    """Make slow every test that needs a program or an optional extra."""
    for item in items:
        if "postgres" in item.fixturenames:
            item.add_marker(needs_postgres)
        if item.get_closest_marker("needs"):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    """Skip a test without what it needs, except in CI, which installs that and must run it."""
    for need in item.iter_markers("needs"):
        if not need.kwargs["available"]:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"{need.kwargs['what']} is not installed")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test, and no process that it starts, can reach the user's own ledger, keys or settings."""
    isolate(monkeypatch, tmp_path)


@pytest.fixture
def empty(tmp_path):
    """The working directory, with no ledger in it."""
    return Project(tmp_path / "project")


@pytest.fixture
def project(empty):
    """A ledger in the working directory, with the agents alice and bob and the human hana."""
    return empty.init(alice="agent", bob="agent", hana="human")


@pytest.fixture(scope="session")
def _postgres_server():
    with Server() as server:
        yield server


@pytest.fixture
def postgres(_postgres_server):
    yield _postgres_server
    _postgres_server.drop_databases()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=needs_postgres)])
def database(request):
    """What to pass as `--db`: a test that takes this runs once on each store."""
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )


@pytest.fixture
def any_store(empty, database):
    """Like `project`, once on each store."""
    return empty.init(database, alice="agent", bob="agent", hana="human")
