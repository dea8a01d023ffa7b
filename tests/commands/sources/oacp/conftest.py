import pytest

from bench.oacp_home import Home
from tests.commands.workflows.review.team import Team


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "oacp")


@pytest.fixture
def team(project, home):
    team = Team(project)
    team.always = {"oacp_dir": str(home.path)}
    return team
