"""What a policy's admin must be told when a block's record would not outlive a rollback."""

from . import Policy

REMEDY = (
    "Let the server connect to itself. Where pg_hba.conf asks for a password, create a role with "
    "LOGIN and a PASSWORD, add the line *:*:*:ROLE:PASSWORD to ~/.pgpass (mode 0600) of the "
    "server's own system user, and run `linkgate install --audit-role ROLE`. Otherwise check "
    "max_connections, and run `linkgate install`."
)


def audit_warning(policy: Policy, problem: str | None) -> str | None:
    """`problem` is why the second connection failed, if it did."""
    rejecting = [name for name, table in policy.tables.items() if table.on_block == "reject"]
    unrecorded = f'With on_block = "reject", no block is recorded in {", ".join(rejecting)}.'
    if policy.gate.audit == "transactional":
        remedy = 'To keep them, deploy audit = "auto".'
        return f"Audit is transactional. {unrecorded} {remedy}" if rejecting else None
    if problem is None:
        return None
    if not rejecting:
        unrecorded = 'With on_block = "reject", no block would be recorded.'
    return (
        "Audit is transactional, so a writer that rolls back loses its audit rows. "
        f"{unrecorded} {REMEDY} The reason that durable audit does not work: "
        + " ".join(problem.split())
    )
