"""A session in a few fields, so that a list of them needs no fold."""

import msgspec

from loop_ledger.projections.session.state import Session, Tokens


class Overview(msgspec.Struct, kw_only=True, gc=False):
    """The fields of `ledger session --json`. None stands for what is not known or is withheld."""

    started_at: str
    updated_at: str | None = None
    host: str | None
    person: str | None = None
    repo: str | None = None
    model: str | None = None
    branch: str | None = None
    hooked: bool | None = None
    imported: bool | None = None
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    first_prompt: str | None = None
    prompts: int
    tool_calls: int
    files: int | None = None
    checks: int | None = None
    commits: int | None = None
    claims: int

    @property
    def last_at(self) -> str:
        return self.updated_at or self.started_at


def overview_of(session: Session) -> Overview:
    tokens = {name: getattr(session.tokens, name, None) for name in Tokens.__struct_fields__}
    return Overview(
        started_at=session.started_at,
        updated_at=session.last_at,
        host=session.host,
        person=session.person,
        repo=session.repo,
        model=session.model,
        branch=session.branch,
        hooked=session.hooked,
        imported=session.imported,
        **tokens,
        first_prompt=next((prompt.text for prompt in session.prompts if prompt.text), None),
        prompts=len(session.prompts),
        tool_calls=len(session.calls),
        files=len(session.files),
        checks=sum(len(call.checks) for call in session.calls),
        commits=len(session.commits),
        claims=len(session.claims),
    )
