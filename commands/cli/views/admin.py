"""The text of the commands that set up and maintain a ledger."""

from typing import TYPE_CHECKING

from ledger.text import counted

if TYPE_CHECKING:
    from loop_ledger.commands.admin.doctor import Diagnosis
    from loop_ledger.commands.admin.evidence import ProvedEntry, ProvedGrowth
    from loop_ledger.commands.admin.lifecycle import Copied, Initialized, Recovered
    from loop_ledger.commands.admin.redaction import Erased


def init_lines(done: "Initialized", url: str | None) -> list[str]:
    if done.outcome == "created":
        lines = _identity_lines(f"Created a ledger in {url or done.folder}", done)
        return [*lines, "Next, give each agent a key: `ledger key add NAME --role agent`."]
    if done.outcome == "joined":
        return [
            *_identity_lines(f"Joined the ledger in {url}", done),
            "Compare the root key with an owner's. Then make this machine's keys with "
            "`ledger key new NAME`, for each agent and for runtime, and have an owner grant them.",
        ]
    return _identity_lines(f"{done.folder} already holds a ledger. Nothing was changed.", done)


def _identity_lines(heading: str, done: "Initialized") -> list[str]:
    lines = [heading, f"  root key      {done.root_key}", f"  private keys  {done.keys_folder}"]
    if done.replaces_another:
        lines.append(
            "Another ledger was verified in this folder before. "
            "To accept this one in its place, run `ledger verify --accept-restore`."
        )
    return lines


def backup_lines(copy: "Copied") -> list[str]:
    return [
        f"Copied {copy.verified.size:,} verified entries to {copy.folder}",
        f"  head  {copy.verified.head}",
        "Private keys are not part of a backup. `ledger restore` takes this folder.",
    ]


def restore_lines(copy: "Copied") -> list[str]:
    lines = [
        f"Restored {copy.verified.size:,} entries to {copy.folder}",
        f"  head  {copy.verified.head}",
    ]
    if copy.lacks:
        lines.append(
            f"This is not the history of {copy.lacks.size:,} entries that was last verified here. "
            "To accept it, run `ledger verify --accept-restore`. Checkpoints of the entries that "
            "are gone will be inconsistent with it, and a witness that saw one will refuse it."
        )
    return lines


def move_lines(copy: "Copied", url: str, old_file: str) -> list[str]:
    return [
        f"The ledger is now in {url}, with {copy.verified.size:,} entries",
        f"  head  {copy.verified.head}",
        f"Other machines join with `ledger init --db`. You may delete {copy.folder}/{old_file}.",
    ]


def recovery_lines(done: "Recovered", url: str | None, *, is_elsewhere: bool) -> list[str]:
    folder = done.successor.folder
    good = done.predecessor
    lines = [
        *_identity_lines(f"Started a successor in {url or folder}", done.successor),
        f"Its first entry names the last good head: entry {good.seq}, {good.head or 'none'}",
        f"The damaged ledger is unchanged, in {done.damaged_folder}",
    ]
    if is_elsewhere:
        lines.append(f"Point agents at the successor with LEDGER_DIR={folder}")
    for name, role in done.roles_to_grant.items():
        lines.append(f"Grant again, if still wanted: ledger key add {name} --role {role}")
    return lines


def redaction_lines(erased: "Erased") -> list[str]:
    redaction = erased.redaction
    blobs = counted(len(redaction.blobs) - len(erased.kept_blobs), "attachment")
    what = f"the data of entry {redaction.target} and {blobs}"
    lines = [f"Erased {what}; entry {redaction.seq} records that."]
    for digest, seq in erased.kept_blobs.items():
        lines.append(f"The attachment {digest} stays: entry {seq} attached it anew.")
    lines.append("Exports, backups and imported source files are out of reach: see to those too.")
    # Always: another machine may have pushed, or this ledger before it was restored.
    lines.append("So is what was pushed, if anything, until the next `ledger push` to each remote.")
    if erased.is_in_postgres:
        lines.append(
            "So are PostgreSQL's write-ahead log and replicas, and other machines' query caches "
            "until their next query."
        )
    for copy in erased.old_copies:
        lines.append(f"So is {copy}, an earlier copy of the ledger. Delete it if it has that data.")
    return lines


def proof_lines(proved: "ProvedEntry | ProvedGrowth") -> list[str]:
    checkpoint = proved.checkpoint
    log = f"the first {checkpoint.size:,} entries of {checkpoint.origin}"
    if proved.kind == "growth":
        return [f"Proof holds: {log} begin with the {proved.old_size:,} of the old checkpoint."]
    header = proved.header
    data = "matches" if proved.has_data else "was not checked: pass it as --entry"
    return [
        f"Proof holds: entry {header.seq} is among {log}.",
        f"  {header.type} by {header.actor} in {header.stream}, recorded {header.recorded_at}",
        f"  Its data {data}.",
    ]


def doctor_lines(diagnoses: "list[Diagnosis]") -> list[str]:
    lines = []
    for each in diagnoses:
        status = each.status.upper() if each.exit_code else each.status
        lines.append(f"{status:<6} {each.check:<11} {each.message}")
    faults = sum(each.exit_code != 0 for each in diagnoses)
    lines.append(f"{counted(faults, 'fault')} to fix." if faults else "No faults.")
    return lines
