"""Laptops with their own homes and keys, around one real bare remote."""

import os
import subprocess
from pathlib import Path

import msgspec

from ledger.chain import Chain
from ledger.evidence.views import digest_of, open_manifest, sign_manifest
from tests.support import Project

HEAD, OTHER = "a" * 40, "b" * 40
LOOP = "loop/shop/local/shop/7"


def git(folder, *words, given=None):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    command = ["git", "-C", str(folder), *who, *map(str, words)]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


class Site:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        self.remote, self.team_file = folder / "shop.git", folder / "team.toml"
        self.reading = ("--remote", self.remote, "--team", self.team_file)
        self._readers = 0
        git(folder, "init", "-q", "--bare", "--initial-branch=main", self.remote)
        self.team_file.write_text("[ledgers]\n")

    def laptop(self, name, listed=True):
        laptop = Laptop(self, name)
        if listed:
            with self.team_file.open("a") as file:
                file.write(f'{name} = "{laptop.root}"\n')
        return laptop

    def read(self, *words, home=None, **options):
        """On a machine that has never seen these ledgers, unless `home` names one again."""
        self._readers += 1
        (place := self.folder / (home or f"ci-{self._readers}")).mkdir(exist_ok=True)
        return Project(place).run(*words, *self.reading, env={"HOME": place}, **options)

    def check(self, *words, head=HEAD, **options):
        question = ("--pr", 7, "--head", head, "--repo", "local/shop", "--json")
        return self.read("review", "check", *question, *words, **options).json

    def fault(self, *words, **options):
        return self.check(*words, code=3, **options)["integrity"]["error"]["code"]

    def all_objects(self):
        return git(self.remote, "cat-file", "--batch-all-objects", "--batch")

    def reachable_objects(self):
        ids = git(self.remote, "rev-list", "--all", "--objects", "--no-object-names")
        return git(self.remote, "cat-file", "--batch", given=ids)


class Laptop(Project):
    def __init__(self, site, name):
        super().__init__(site.folder / name)
        self.site, self.home = site, site.folder / f"{name}-home"
        self.home.mkdir()
        (self.home / ".gitconfig").write_text(f"[user]\nname = {name}\nemail = {name}@a.example\n")
        git(site.folder, "clone", "-q", site.remote, self.path)
        self.enter().init(alice="agent", bob="agent", hana="human")
        with Chain() as chain:
            self.root = chain.reader.trust().root_key
        self.ref = f"refs/ledger/{self.root}"

    def enter(self):
        self.site.monkeypatch.setenv("HOME", str(self.home))
        self.site.monkeypatch.chdir(self.path)
        return self

    def run(self, *words, **options):
        return Project.run(self.enter(), *words, **options)

    def emit(self, *words, **options):
        return Project.emit(self.enter(), *words, **options)

    def request(self, author="alice", to="bob", head=HEAD, branch="work"):
        data = {"to": to, "pr": 7, "repo": "local/shop", "branch": branch, "declared_head": head}
        return self.emit("review.requested", LOOP, author, data | {"diff_summary": "Tax"})

    def approve(self, author="alice", reviewer="bob", head=HEAD):
        self.request(author, reviewer, head)
        data = {"to": author, "quality_gate_result": "pass", "merge_ready": True}
        return self.emit("review.lgtm", LOOP, reviewer, data | {"validated_head": head})

    def object(self):
        self.request()
        data = {"to": "alice", "validated_head": HEAD, "round": 1, "blocking_count": 1}
        return self.emit("review.feedback", LOOP, "bob", data)

    def say(self, text, session="s"):
        return self.observe("prompt", session, text=text)

    def observe(self, kind, /, session="s", **data):
        return self.emit(
            f"session.{kind}", f"session/{session}", "runtime", data | {"host": "codex"}
        )

    def break_a_rule(self, stream):
        """With data that a view withholds: `trust.redacted`, at the call."""
        self.run(
            "redact",
            self.emit("skill.call", stream, "alice", {"skill": "x"}).seq,
            "--reason",
            "Oops",
        )

    def tip(self):
        return git(self.site.remote, "rev-parse", self.ref).decode().strip()

    def move_ref(self, commit):
        git(self.site.remote, "update-ref", self.ref, commit)

    def files(self):
        remote = self.site.remote
        names = git(remote, "ls-tree", "-r", "--name-only", self.ref).decode().split()
        return {name: git(remote, "cat-file", "blob", f"{self.ref}:{name}") for name in names}

    def put(self, files):
        """Force the ref to hold these files, as anyone who may push can."""
        script = b"commit %s\ncommitter x <x@a.example> 1 +0000\ndata 0\n" % self.ref.encode()
        for name, content in files.items():
            script += b"M 100644 inline %s\ndata %d\n%s\n" % (name.encode(), len(content), content)
        git(self.site.remote, "fast-import", "--quiet", "--force", given=script)

    def put_signed(self, files, signer="runtime", **changes):
        """Likewise, and sign them, as the laptop itself can."""
        briefs = [files[name] for name in sorted(files) if name.startswith("briefs/")]
        with Chain(str(self.enter().folder)) as chain:
            trust = chain.reader.trust()
            manifest, key = (
                open_manifest(files["manifest"], trust)[0],
                chain.keyring.signer(signer, trust),
            )
        changes |= {"briefs": digest_of(briefs), "briefs_size": sum(map(len, briefs))}
        manifest = msgspec.structs.replace(manifest, key=key.grant.key, **changes)
        self.put(files | {"manifest": sign_manifest(manifest, key)})


def hook(folder, name, script):
    (path := Path(folder) / name).parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    os.chmod(path, 0o755)
