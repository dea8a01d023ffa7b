"""How a repository is named, from its settings alone."""

import pytest

from loop_ledger.projections.loop.policy import loop_stream
from loop_ledger.projections.upgrades import earlier_stream, shorter_names
from loop_ledger.queries.git.remotes import remotes_in

AZURE = "org/Web-Shop/api"


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        ("git@example.com:acme/shop.git", "acme/shop"),
        ("work:acme/shop", "acme/shop"),
        ("https://x:token@example.com:8443/acme/shop", "acme/shop"),
        ("ssh://git@example.com:22/acme/shop.git/", "acme/shop"),
        ("https://example.com/pay/backend/api.git", "pay/backend/api"),
        ("git@example.com:pay/backend/api.git", "pay/backend/api"),
        ("https://org@dev.azure.com/org/Web%20Shop/_git/api", AZURE),
        ("git@ssh.dev.azure.com:v3/org/Web%20Shop/api", AZURE),
        ("https://org.visualstudio.com/DefaultCollection/Web%20Shop/_git/api", AZURE),
        ("https://dev.azure.com/org/_git/api", "org/api/api"),
        ("https://example.com/scm/acme/shop.git", "acme/shop"),
        ("/srv/git/my shop.git", "local/my-shop"),
        ("file:///srv/git/shop/.git", "local/shop"),
        ("../shop.git", "local/shop"),
    ],
)
def test_a_repository_is_named_after_its_remote(url, repo):
    [remote] = remotes_in({"remote.origin.url": url}, "/work/here/.git")
    assert remote.repo == repo and "token" not in remote.location


@pytest.mark.parametrize(
    ("more", "repo"),
    [
        ({}, "acme/shop"),
        ({"remote.origin.gh-resolved": "base"}, "alice/shop"),
        ({"remote.origin.gh-resolved": "other/shop"}, "other/shop"),
    ],
)
def test_of_several_remotes_it_is_the_one_that_gh_takes(more, repo):
    urls = {"a": "bob", "origin": "alice", "upstream": "acme"}
    settings = {f"remote.{name}.url": f"git@example.com:{it}/shop" for name, it in urls.items()}
    assert remotes_in(settings | more, "/work/here/.git")[0].repo == repo


def test_a_repository_and_its_clone_agree_and_another_of_that_name_differs():
    [own] = remotes_in({}, "/srv/a/shop/.git")
    [clone] = remotes_in({"remote.origin.url": "../a/shop"}, "/srv/clone/.git")
    [other] = remotes_in({}, "/srv/b/shop/.git")
    assert own.repo == other.repo == "local/shop"
    assert own.location == clone.location != other.location


def test_a_nested_name_is_spelled_out_and_its_earlier_forms_are_known():
    assert loop_stream("p", "a/b/c", 7) == "loop/p/a/b/c/7"
    assert (
        earlier_stream(loop_stream("p", "a/b/c", 7), "a/b/c")
        == "loop/p/~d76a7b72669c9cec266b566b/7"
    )
    assert earlier_stream("loop/p/b/c/7", "b/c") == loop_stream("p", "b/c", 7)
    assert (shorter_names("a/b/c"), shorter_names("b/c")) == (["b/c", "_git/c"], [])
