import pytest

from tests.commands.workflows.review.team import Team


@pytest.fixture
def team(project):
    return Team(project)
