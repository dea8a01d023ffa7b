"""`ledger hook install`, `uninstall` and `flush`, and `ledger run`.

`ledger hook HOST` never comes here: Typer answers bad usage with exit 2, which blocks an agent.
"""

from typing import TYPE_CHECKING, Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.record.hooks.opt_in import project_root
from loop_ledger.commands.record.hosts import HOST_NAMES, host_named
from loop_ledger.commands.terminal import console

if TYPE_CHECKING:
    from loop_ledger.commands.record.hosts.config_files import FileChange

HostName = Annotated[
    str, typer.Argument(metavar="HOST", help=f"{', '.join(HOST_NAMES[:-1])} or {HOST_NAMES[-1]}.")
]
User = Annotated[
    bool, typer.Option("--user", help="Change your user settings, which apply to every project.")
]
_HOOK_HELP = (
    "Install or remove the hooks that record an agent's prompts and tool calls.\n\n"
    "Once installed, the agent runs `ledger hook HOST [--event NAME] [--serve] [--guard]` with "
    "each payload on standard input. That always exits 0, and prints nothing but a guard's answer."
)


def register(app: typer.Typer) -> None:
    group = typer.Typer(help=_HOOK_HELP)
    for command in (install, uninstall, flush):
        group.command()(command)
    app.add_typer(group, name="hook", rich_help_panel=options.RECORD)
    settings = {"allow_interspersed_args": False}
    app.command("run", rich_help_panel=options.RECORD, context_settings=settings)(run_skill)


def install(
    host_name: HostName,
    user: User = False,
    serve: Annotated[
        bool, typer.Option(help="Have the hooks keep a server running, which is much quicker.")
    ] = True,
    guard: Annotated[
        bool,
        typer.Option(
            "--guard",
            help="Also deny calls that break adopted rules, and send unsupported claims back.",
        ),
    ] = False,
    program: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="How hooks call ledger. Default: by its full path."),
    ] = None,
    dry_run: options.DryRun = False,
) -> None:
    """Add the hooks to this project's settings for an agent. Repeating is safe."""
    from ledger.files.location import find_folder
    from loop_ledger.commands.record.hooks import installation

    host = host_named(host_name)
    root = project_root()
    path = host.settings_path(None if user else root)
    command = installation.hook_command(host, program=program, serve=serve, guard=guard)
    had_guard = any(hook.guards for hook in installation.read_hooks(host, path))
    hooks = installation.add_hooks(host, path, command)
    sandbox = installation.open_sandbox(host, root, hooks)
    is_saved = _apply([hooks, *sandbox], f"{path} has these hooks already.", dry_run=dry_run)
    if is_saved and any(change.is_needed for change in sandbox):
        console.say(f"Commands in {host.title}'s sandbox may write the ledger.")
    if is_saved and hooks.is_needed:
        console.say(f"Installed {len(host.events)} hooks in {path}.", host.next_step)
        if had_guard and not guard:
            console.say("They no longer guard. To keep the guard, repeat this with --guard.")
        if program is None and not user:
            console.say(
                "They name a path on this machine. If you commit that file, install them again "
                "with `--program ledger`."
            )
        if host.only_from_top and not user:
            console.say(f"{host.title} skips them if started in a subfolder. --user covers that.")
    folder = find_folder()
    if folder and not dry_run:
        installation.note_hooks(folder, host, path)
    if guard and folder:
        from loop_ledger.commands.admin.doctor import lack_of_rules

        if lack := lack_of_rules(folder):
            console.say(f"Note: {lack}")
    if user:
        console.say("They record only in projects that have a ledger. `ledger init` makes one.")
    elif folder is None:
        console.say("There is no ledger here yet. Events will wait until you run `ledger init`.")


def uninstall(host_name: HostName, user: User = False, dry_run: options.DryRun = False) -> None:
    """Take the hooks out of an agent's settings, and leave the rest."""
    from ledger.files.location import find_folder
    from loop_ledger.commands.record.hooks import installation

    host = host_named(host_name)
    root = project_root()
    path = host.settings_path(None if user else root)
    hooks = installation.remove_hooks(host, path)
    sandbox = installation.close_sandbox(host, root, hooks)
    if _apply([hooks, *sandbox], f"{path} has no ledger hooks.", dry_run=dry_run):
        console.say(f"Removed the hooks from {path}.")
    if not user and installation.has_hooks(host, users := host.settings_path(None)):
        console.say(f"{users} has some, for every project. --user removes those.")
    folder = find_folder()
    if dry_run or not folder or installation.installed_in(host, root):
        return
    if not installation.drop_note(folder, host):
        console.say("`ledger doctor` will miss them, until a person repeats this at a terminal.")


def _apply(changes: "list[FileChange]", if_none: str, *, dry_run: bool) -> bool:
    """Show the changes, and save them unless this is a dry run. Returns whether any was saved."""
    needed = [change for change in changes if change.is_needed]
    if not needed:
        console.say(f"{if_none} Nothing was changed.")
        return False
    for change in needed:
        if not dry_run:
            change.save()
        console.say(*change.diff())
    if dry_run:
        console.say("Nothing was changed: this is a dry run.")
    return not dry_run


def flush() -> None:
    """Record the events that hooks could not record earlier. The next hook does so too."""
    from ledger.files.location import require_folder
    from ledger.store import DEFAULT_WAIT
    from ledger.text import counted
    from loop_ledger.commands.record.hooks.recorder import Recorder

    with Recorder(require_folder(), DEFAULT_WAIT) as recorder:
        console.say(f"Recorded {counted(recorder.catch_up(), 'waiting event')}.")


def run_skill(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What to run.")],
    skill: Annotated[str, typer.Option(metavar="NAME", help="The skill's name in the record.")],
    stream: Annotated[
        str | None, typer.Option(metavar="S", help="Where to record it. Default: skill/NAME.")
    ] = None,
) -> int:
    """Run a command, and record its exit code and duration as a skill call.

    Example: ledger run --skill lint -- ruff check .
    """
    from loop_ledger.commands.record import run as wrapping

    return wrapping.run_skill(skill, stream, command)
