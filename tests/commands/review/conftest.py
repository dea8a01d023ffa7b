import pytest

from tests.commands.review.team import Team


@pytest.fixture
def team(project):
    return Team(project)
