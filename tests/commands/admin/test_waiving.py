import pytest

WAIVE = ("waive", "trust.suspect-key", "--reason", "Looked at", "--as", "hana")


@pytest.mark.parametrize(
    ("words", "left"),
    [
        ("--seq 8", [7, 9, 10]),
        ("--stream a", [8, 10]),
        ("--since 8 --until 9", [7, 10]),
        ("--since 8 --stream a", [7, 8, 10]),
        ("--since 1", []),
    ],
)
def test_one_command_waives_a_rule_over_a_stream_or_a_range(project, words, left):
    for stream in "abab":
        project.emit("note", stream, "alice")
    project.run("key", "revoke", "alice", "--since", 1, "--reason", "leak")
    project.run(*WAIVE, code=2)
    project.run(*WAIVE[:-1], "bob", *words.split(), code=1)
    project.run(*WAIVE, *words.split())
    assert sorted(p["seq"] for p in project.replay()["problems"] if not p["waived"]) == left
    size = len(project.log())
    assert "already" in project.run(*WAIVE, *words.split()).out and len(project.log()) == size
