"""Runs the steps of `ledger setup`. All that can be checked is checked before the first change."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from ledger.chain import Chain, folder_for_writing
from ledger.errors import InputError, LedgerError, RefusedError
from ledger.files.location import find_folder, folder_to_create, holds_ledger
from ledger.text import counted
from loop_ledger.commands.admin import push
from loop_ledger.commands.admin.background_jobs import IMPORTED_FILE, SHARE_SETTING
from loop_ledger.commands.admin.lifecycle import initialize
from loop_ledger.commands.admin.rules import Adopted, adopt
from loop_ledger.commands.record import background
from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hooks.opt_in import project_root
from loop_ledger.commands.record.hosts import all_hosts, host_named
from loop_ledger.commands.record.hosts.config_files import FileChange, read_text
from loop_ledger.commands.setup import project_file, workflow
from loop_ledger.commands.setup.checks import find_checks
from loop_ledger.commands.setup.hooks import HostPlan, chosen_hosts, plan_hooks, plan_removal
from loop_ledger.commands.sources.transcripts import (
    Faults,
    import_own,
    project_transcripts,
    written_at,
)
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.projections.model.problems import REMARK, Problem
from loop_ledger.projections.team.adoptions import Adoption, Trial
from loop_ledger.projections.team.rules import parse_rules
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.audit.stream import read_trust
from loop_ledger.queries.git.checkout import Checkout, ask, complaint, run
from loop_ledger.queries.remote.roster import Member
from loop_ledger.queries.sharing import last_push, state_path
from loop_ledger.queries.team.default_branch import DefaultBranch, default_branch
from loop_ledger.queries.team.files import checked_rules
from loop_ledger.queries.team.project import RULES_FILE, rules_text


class SetUp(msgspec.Struct, kw_only=True):
    """What was done or, in a dry run, would be."""

    is_dry_run: bool
    folder: str
    is_new: bool  # The ledger is.
    hooks: list[HostPlan]
    rules: Adoption
    rules_branch: str | None = None  # The branch that the rules come from.
    writes_rules: bool = False
    pushes_to_main: bool = False
    adopted: Adopted | None = None
    transcripts: int = 0
    imported: int = 0  # Events.
    sessions: int = 0  # In the ledger.
    found: Counter[str] = msgspec.field(default_factory=Counter)  # In the history, by rule.
    remote: str | None = None  # With --share.
    pushed: push.Pushed | None = None
    written: list[str] = []  # From the top.
    to_commit: list[str] = []
    warnings: list[str] = []
    errors: list[LedgerError] = []  # Of steps that a later run can make up for.


class TakenDown(msgspec.Struct):
    hooks: list[HostPlan]
    was_shared: bool
    is_missed: bool = False  # `doctor` will say that the hooks are gone.


def set_up(host_names: Sequence[str], *, share: bool, dry_run: bool) -> SetUp:
    return _Steps(host_names, share=share, dry_run=dry_run).run()


class _Steps:
    def __init__(self, host_names: Sequence[str], *, share: bool, dry_run: bool) -> None:
        self._git = Checkout()
        self._git.require_not_refused()
        self._top = project_root()
        if Path.home().resolve().is_relative_to(Path(self._top).resolve()):
            raise InputError(
                f"a ledger in {self._top} would record every project below it. Run this in one."
            )
        self._path = os.path.join(self._top, RULES_FILE)
        self._branch: DefaultBranch | None = default_branch(self._git)
        self._teams_text = self._branch.rules_text() if self._branch else None
        folder = folder_to_create()
        hooks = [
            plan_hooks(host, self._top, folder) for host in chosen_hosts(host_names, self._top)
        ]
        self._done = SetUp(
            is_dry_run=dry_run,
            folder=folder,
            is_new=not holds_ledger(folder),
            hooks=hooks,
            rules=Adoption(0, parse_rules("")),
        )
        self._choose_rules()
        if share:
            self._done.remote = push.usual_remote().label
            self._listing(self._member())

    def run(self) -> SetUp:
        done = self._done
        if done.is_dry_run:
            done.transcripts = len(project_transcripts(done.folder))
        else:
            self._create_ledger()
            self._import()  # An adoption judges all later entries, whenever their events occurred.
            self._look_through_history()
        if done.writes_rules:
            self._write(FileChange(self._path, "", done.rules.rules.text))
        if not done.is_dry_run:
            self._adopt()
            self._install_hooks()
        if done.remote:
            self._share()
        done.to_commit = self._uncommitted()
        return done

    def _choose_rules(self) -> None:
        done = self._done
        has_file = os.path.lexists(self._path)
        if self._branch and self._teams_text is not None:
            done.rules_branch = self._branch.name
            done.rules = checked_rules(self._teams_text, f"{self._branch.name}:{RULES_FILE}")
            if has_file and not self._has_same_rules(done.rules):
                done.warnings.append(
                    f"your {RULES_FILE} differs from that of {self._branch.name}, which counts. "
                    "Once yours is merged and fetched, run `ledger setup` again."
                )
        elif has_file:
            done.rules = checked_rules(rules_text(self._path), RULES_FILE)
        else:
            done.writes_rules = True
            checks = find_checks(self._top, self._project_files())
            text = project_file.first_text(checks, self._own_rules_text())
            done.rules = checked_rules(text, RULES_FILE)

    def _own_rules_text(self) -> str:
        if self._done.is_new:
            return ""
        with Chain(self._done.folder) as chain:
            return read_trust(chain).adoptions.latest.text

    def _has_same_rules(self, teams: Adoption) -> bool:
        with suppress(InputError):
            return parse_rules(rules_text(self._path)).is_same_as(teams.rules)
        return False

    def _project_files(self) -> list[str]:
        if not self._git.is_usable:
            return []
        listing = ask(
            "-C", self._top, "ls-files", "-z", "--cached", "--others", "--exclude-standard"
        )
        return (listing or "").split("\0")

    def _create_ledger(self) -> None:
        made = initialize(origin=None, lock_owner_key=False)
        # One in the working tree moves now, since the later steps put files in its folder.
        self._done.folder = folder_for_writing(self._done.folder)
        if made.replaces_another:
            self._done.warnings.append(
                "another ledger was verified in this folder before. To accept this one in its "
                "place, run `ledger verify --accept-restore`."
            )

    def _import(self) -> None:
        done = self._done
        faults = Faults()
        with Chain() as chain:
            transcripts = project_transcripts(chain.folder, faults)
            done.warnings += [f"{source}: {message}" for source, message in faults.notices()]
            if held := read_trust(chain).adoptions.held:
                [first] = chain.reader.entries([held[0].seq])
                since = datetime.fromisoformat(first.header.recorded_at).timestamp()
                older = [each for each in transcripts if written_at(each.path) < since]
                transcripts = [each for each in transcripts if written_at(each.path) >= since]
                if unknown := {
                    t.stream for t in older if not chain.reader.stored.seqs_of(t.stream)
                }:
                    done.warnings.append(
                        f"left out {counted(len(unknown), 'session')} from before the adopted "
                        "rules, which would judge them. `ledger import --sessions` adds them."
                    )
            if not transcripts:  # Then no importer's key is needed.
                return
            report = import_own(chain, transcripts, Faults())
        done.imported = report.added
        done.warnings += [f"{source}: {message}" for source, message in report.notices]

    def _look_through_history(self) -> None:
        """Try the rules on the history, and fit a new file to a habit of pushing to main."""
        done = self._done
        is_starter = done.writes_rules and not self._own_rules_text()
        text = done.rules.rules.text + (project_file.COUNTING_RULE if is_starter else "")
        trial = Trial(Adoption(0, parse_rules(text)))
        history = read_history(Checks(progress=progress), trial=trial).require_intact()
        done.sessions = len(history.accounts("sessions"))
        done.found = _by_rule([each for each in history.raised if each.severity != REMARK])
        if is_starter and project_file.is_push_to_main_a_habit(_by_rule(history.raised)):
            done.pushes_to_main = True
            del done.found[project_file.PUSH_TO_MAIN]
            text = project_file.allowing_push_to_main(done.rules.rules.text)
            done.rules = checked_rules(text, RULES_FILE)

    def _adopt(self) -> None:
        done = self._done
        with Chain() as chain:
            adoptions = read_trust(chain).adoptions
            if (
                adoptions.held
                and not adoptions.void
                and adoptions.latest.is_same_as(done.rules.rules)
            ):
                done.adopted = Adopted(adoptions.held[-1].seq, adoptions.latest, is_new=False)
                return
            person = _person(chain)
        try:
            if person is None:
                raise RefusedError("this machine has no key of a human or an owner.")
            done.adopted = adopt(msgspec.structs.replace(done.rules, name=RULES_FILE), actor=person)
        except LedgerError as error:
            cause = error.message
            if error.code == "trust.human-key-in-session":
                cause = "that is a person's decision, and this is an agent's tool call."
            advice = "All else is done. Ask a person to run `ledger setup` in their own terminal."
            done.errors.append(RefusedError(f"{RULES_FILE} is not adopted: {cause} {advice}"))

    def _install_hooks(self) -> None:
        done = self._done
        os.makedirs(background.path_in(done.folder, "due"), 0o700, exist_ok=True)
        if not (stamp := Path(background.path_in(done.folder, IMPORTED_FILE))).exists():
            stamp.touch()  # Or the first job would read the whole history again.
        for plan in list(done.hooks):
            try:
                plan.save()
            except OSError as error:  # As in an agent's sandbox.
                done.hooks.remove(plan)
                advice = "Run `ledger setup` again, in a terminal of your own."
                done.errors.append(
                    InputError(f"cannot write {plan.path} ({error.strerror}). {advice}")
                )
            else:
                installation.note_hooks(done.folder, plan.host, plan.path)

    def _share(self) -> None:
        done = self._done
        self._write(self._listing(self._member()))
        if not self._has_workflow():
            self._write_workflow()
        if done.is_dry_run:
            return
        _start_sharing(done.folder)
        try:
            done.pushed = push.push(None, with_sessions=False, policy=None)
            done.warnings += done.pushed.warnings
        except LedgerError as error:
            push.note_failed_push(done.folder, error)
            done.errors.append(error)
            done.warnings.append(f"commit {RULES_FILE} only once `ledger push` has worked.")

    def _member(self) -> Member:
        """This ledger as the team's file lists it. One that is yet to be made gets a stand-in."""
        if not holds_ledger(self._done.folder):
            return push.own_member("0" * 43)
        with Chain(self._done.folder) as chain:
            return push.own_member(chain.reader.trust().root_key)

    def _listing(self, member: Member) -> FileChange:
        before = read_text(self._path)
        teams = self._teams_text
        if teams is not None and project_file.with_ledger(teams, member) == teams:
            return FileChange(self._path, before, before)
        text = before or self._done.rules.rules.text
        return FileChange(self._path, before, project_file.with_ledger(text, member))

    def _has_workflow(self) -> bool:
        here = Path(self._top, workflow.WORKFLOW_FOLDER).glob("*.y*ml")
        texts = [path.read_bytes() for path in here if path.is_file()]
        if branch := self._branch:
            paths = branch.files_in(workflow.WORKFLOW_FOLDER)
            texts += [branch.content_of(path) or b"" for path in paths]
        return any(map(workflow.is_gate, texts))

    def _write_workflow(self) -> None:
        names = (f"ledger{ending}.yml" for ending in ("", "-gate"))
        paths = (os.path.join(self._top, workflow.WORKFLOW_FOLDER, name) for name in names)
        if (path := next((path for path in paths if not os.path.lexists(path)), None)) is None:
            return
        package = workflow.installed_package()
        self._write(FileChange(path, "", workflow.workflow_text(package)))
        if package is None:
            self._done.warnings.append(
                "this copy of ledger came from no address that CI can reach. In the workflow, set "
                f"{workflow.PACKAGE_VARIABLE} to what pip should install, as git+https://...@COMMIT."
            )

    def _write(self, change: FileChange) -> None:
        name = os.path.relpath(change.path, self._top)
        if change.is_needed and name not in self._done.written:
            self._done.written.append(name)
        if not self._done.is_dry_run:
            change.save()

    def _uncommitted(self) -> list[str]:
        if not self._git.is_usable:
            return []
        names = dict.fromkeys([RULES_FILE, *self._done.written])
        status = ("-C", self._top, "--no-optional-locks", "status", "--porcelain", "--")
        return [name for name in names if name in self._done.written or ask(*status, name)]


def _by_rule(problems: list[Problem]) -> Counter[str]:
    return Counter(problem.rule for problem in problems if problem.waived_by is None)


def _person(chain: Chain) -> str | None:
    """The name that adopts: LEDGER_AS if that is a person's, or else an owner's or a human's."""
    held = [grant for grant in chain.reader.trust().active.values() if chain.keyring.holds(grant)]
    humans = [grant.name for grant in held if grant.role == "human"]
    owners = [grant.name for grant in held if grant.role == "owner"]
    if (named := os.environ.get("LEDGER_AS")) in (*humans, *owners):
        return named
    return next(iter(owners or humans), None)


def _start_sharing(folder: str) -> None:
    if ask("config", "--local", "--get", SHARE_SETTING) != "true":
        done = run("git", "config", "--local", SHARE_SETTING, "true")
        if done.returncode:
            raise InputError(f"cannot set {SHARE_SETTING} ({complaint(done)}). Fix that.")
    if last_push(folder) is None:
        Path(state_path(folder)).write_text("{}")


def take_down(host_names: Sequence[str], *, dry_run: bool) -> TakenDown:
    """Remove these hosts' hooks. With none named, remove all, and end the background's work."""
    top = project_root()
    folder = find_folder()
    hosts = [host_named(name) for name in dict.fromkeys(host_names)] or all_hosts()
    plans = [plan for host in hosts if (plan := plan_removal(host, top)).is_needed]
    done = TakenDown(plans, was_shared=bool(folder and not host_names and last_push(folder)))
    if dry_run:
        return done
    for plan in plans:
        plan.save()
    for host in hosts:
        if folder and not installation.installed_in(host, top):
            done.is_missed |= not installation.drop_note(folder, host)
    if folder and not host_names:
        shutil.rmtree(background.path_in(folder), ignore_errors=True)
    if done.was_shared:
        ask("config", "--local", "--unset", SHARE_SETTING)
    return done
