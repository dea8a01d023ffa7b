"""The commands that set a ledger up: `setup`, `init`, `guide` and the `key` group."""

import os
from typing import Annotated

import typer

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.format.public_keys import to_base64url
from ledger.format.trust import ROLES, Grant
from loop_ledger.commands.cli import options
from loop_ledger.commands.record.hosts import HOST_NAMES
from loop_ledger.commands.terminal import console

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that the key signs as.")]
KeyOrName = Annotated[str, typer.Argument(metavar="KEY", help="A key id, or a name with one key.")]
PublicKey = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="Grant this key, from `ledger key new` on another machine."),
]


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.SET_UP)(setup)
    app.command(rich_help_panel=options.SET_UP)(init)
    app.command(rich_help_panel=options.SET_UP)(guide)
    keys = typer.Typer(help="Grant, list, rotate and revoke signing keys.")
    keys.command()(add)
    keys.command("list")(list_keys)
    keys.command()(new)
    keys.command()(rotate)
    keys.command()(revoke)
    app.add_typer(keys, name="key", rich_help_panel=options.SET_UP)


def setup(
    hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--host", metavar="HOST", help=f"{', '.join(HOST_NAMES)}. Default: each that is found."
        ),
    ] = None,
    share: Annotated[
        bool,
        typer.Option("--share", help="Push the ledger, without prompts or output, for CI to read."),
    ] = False,
    remove: Annotated[
        bool,
        typer.Option("--remove", help="Remove your hooks from every project, and stop pushing."),
    ] = False,
    dry_run: options.DryRun = False,
) -> int:
    """Set up this project: create a ledger, import its history, adopt rules and install hooks."""
    from loop_ledger.commands.cli.views.setup import removal_lines, setup_lines
    from loop_ledger.commands.setup.steps import set_up, take_down

    if remove and share:
        raise InputError("--remove stops the sharing that --share starts. Give one of them.")
    if remove:
        console.say(*removal_lines(take_down(hosts or [], dry_run=dry_run), dry_run=dry_run))
        return 0
    done = set_up(hosts or [], share=share, dry_run=dry_run)
    console.say(*setup_lines(done))
    for warning in [*done.warnings, *(error.message for error in done.errors)]:
        console.warn(warning)
    return max((error.exit_code for error in done.errors), default=0)


def init(
    db: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Create or join a shared ledger in PostgreSQL."),
    ] = None,
    join: Annotated[
        bool, typer.Option("--join", help="With --db: fail if it holds no ledger, as CI should.")
    ] = False,
    origin: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The log's name in checkpoints, as example.com/team."),
    ] = None,
    passphrase: options.Passphrase = False,
) -> None:
    """Create a ledger in .git/ledger (else .ledger), with keys for owner, runtime and importer."""
    from loop_ledger.commands.admin.lifecycle import initialize
    from loop_ledger.commands.cli.views.admin import init_lines

    done = initialize(origin=origin, lock_owner_key=passphrase, url=db, join_only=join)
    console.say(*init_lines(done, db))


def guide(
    topic: Annotated[
        str | None,
        typer.Argument(metavar="[TOPIC]", help="review, cycle or self-review. Default: all."),
    ] = None,
    output: options.Output = None,
) -> None:
    """Print a skill file that teaches an agent these commands.

    Example: ledger guide -o .claude/skills/ledger/SKILL.md
    """
    from loop_ledger.commands.guide import skill_file
    from loop_ledger.commands.terminal.outputs import write_output

    skill = skill_file(topic)
    if output and (folder := os.path.dirname(output)):
        os.makedirs(folder, exist_ok=True)
    write_output(output, [skill.encode()], is_public=True)


def add(
    name: Name,
    role: Annotated[str, typer.Option("--role", metavar="ROLE", help=f"{', '.join(ROLES)}.")],
    public_key: PublicKey = None,
    passphrase: options.Passphrase = False,
    actor: options.AsOwner = None,
) -> None:
    """Make a key and grant it. Example: ledger key add alice --role agent"""
    from loop_ledger.commands.admin.keys import add_key, owner_name

    with Chain() as chain:
        owner = owner_name(chain, actor)
        grant, is_new = add_key(
            chain, name, role, owner=owner, public_key=public_key, locked=passphrase
        )
        if is_new:
            console.say(f"Granted {name} the role {role}, with the key {grant.key}")
        else:
            console.say(f"{name} already has the role {role}, with the key {grant.key}")
        _warn_of_open_owner(chain, owner, grant)


def new(name: Name, passphrase: options.Passphrase = False) -> None:
    """Make a key on this machine and print its public half, for an owner to grant."""
    from loop_ledger.commands.admin.keys import new_key

    with Chain() as chain:
        public_key = to_base64url(new_key(chain, name, locked=passphrase))
    console.say(public_key)
    console.warn(
        f"an owner can now run: ledger key add {name} --role ROLE --public-key={public_key}"
    )


def rotate(
    key: KeyOrName,
    public_key: PublicKey = None,
    passphrase: options.Passphrase = False,
    actor: options.AsOwner = None,
) -> None:
    """Replace a key. History keeps verifying under the same root key."""
    from loop_ledger.commands.admin.keys import owner_name, rotate_key

    with Chain() as chain:
        owner = owner_name(chain, actor)
        old, grant = rotate_key(chain, key, owner=owner, public_key=public_key, locked=passphrase)
    console.say(f"{grant.name} now signs with {grant.key}", f"Revoked {old.key}")


def revoke(
    key: KeyOrName,
    reason: options.Reason,
    since: Annotated[
        int | None,
        typer.Option(metavar="SEQ", help="Flag what the key signed from this entry on."),
    ] = None,
    actor: options.AsOwner = None,
) -> None:
    """Stop a key from signing, for good."""
    from loop_ledger.commands.admin.keys import owner_name, revoke_key

    with Chain() as chain:
        grant = revoke_key(chain, key, owner=owner_name(chain, actor), reason=reason, since=since)
    console.say(f"The key {grant.key} of {grant.name} is {_status(grant)}")


def list_keys(as_json: options.Json = False) -> None:
    """List every key ever granted, and the verifier keys for checkpoints."""
    from loop_ledger.commands.admin.keys import summarize_key

    with Chain() as chain:
        trust = chain.reader.trust()
        rows = [(grant, summarize_key(chain, grant)) for grant in trust.grants.values()]
    if as_json:
        console.say_json([summary for _, summary in rows])
        return
    width = max(len(grant.name) for grant, _ in rows)
    console.say(f"{'NAME':{width}}  {'ROLE':8}  {'KEY':43}  STATUS")
    for grant, summary in rows:
        here = ", held here" if summary.held_here else ""
        console.say(f"{grant.name:{width}}  {grant.role:8}  {grant.key}  {_status(grant)}{here}")
    console.say("", f"Root key: {trust.root_key}")
    for grant, summary in rows:
        if summary.verifier_key and grant.revoked_seq is None:
            console.say(f"Verifier key: {summary.verifier_key}")


def _status(grant: Grant) -> str:
    if grant.revoked_seq is None:
        return "valid"
    suspect = f", suspect from entry {grant.suspect_since}" if grant.suspect_since else ""
    return f"revoked at entry {grant.revoked_seq}{suspect}"


def _warn_of_open_owner(chain: Chain, owner: str, grant: Grant) -> None:
    keyring = chain.keyring
    is_locked = keyring.holds(grant) and keyring.is_locked(grant)
    if is_locked and not keyring.is_locked(keyring.grant_held(owner, chain.reader.trust())):
        console.warn(
            f"the key of {owner} has no passphrase, so an agent could still sign with that. "
            f"Run `ledger key rotate {owner} --passphrase`."
        )
