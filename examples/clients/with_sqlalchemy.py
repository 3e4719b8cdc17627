"""SQLAlchemy's ORM, on a table with on_block = "reject"."""

import os
import uuid
from datetime import datetime

from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import DateTime, create_engine, func, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from sqlalchemy.orm.attributes import flag_modified

import linkgate

SOURCE = f"demo:{uuid.uuid4()}"
EVIDENCE = [
    {"signal_name": "full_name", "weight": 0.7},
    {"signal_name": "birth_year", "weight": 0.3},
]


class Base(DeclarativeBase):
    pass


class Match(Base):
    """The gate's own columns need no mapping."""

    __tablename__ = "identity_matches"
    __table_args__ = ({"schema": "db2"},)

    id: Mapped[int] = mapped_column(primary_key=True)
    source_id: Mapped[str] = mapped_column(default=SOURCE)
    target_id: Mapped[str]
    confidence_score: Mapped[int]
    confidence_tier: Mapped[str]
    evidence: Mapped[list] = mapped_column(JSONB)
    match_method: Mapped[str] = mapped_column(default="fuzzy")
    last_reviewed: Mapped[datetime] = mapped_column(DateTime(timezone=True), default=func.now())
    requires_review: Mapped[bool] = mapped_column(default=False)


def claim(target, score, tier):
    return Match(target_id=target, confidence_score=score, confidence_tier=tier, evidence=EVIDENCE)


engine = create_engine(
    "postgresql+psycopg://", connect_args=conninfo_to_dict(os.environ["LINKGATE_DSN"])
)
with Session(engine) as session:
    match = claim("good", 90, "VERIFIED")
    session.add(match)
    session.commit()  # expires the object, so the verdict is read back
    print(f"pass: stored as {match.confidence_score} {match.confidence_tier}")

    for column in Match.__table__.columns.keys()[1:]:
        flag_modified(match, column)
    session.commit()
    print(f"save of every column: still {match.confidence_score}")

    try:
        session.add(claim("doubtful", 30, "SPECULATIVE"))
        session.commit()
    except IntegrityError as error:
        session.rollback()
        blocked = linkgate.Blocked.from_error(error)
        if blocked is None:
            raise
        print(f"block: {blocked.report.reason}")

    match.confidence_score, match.confidence_tier = 60, "PROBABLE"
    match.last_reviewed = func.now()
    session.commit()  # a hold raises nothing
    print(f"hold: still {match.confidence_score}, requires_review {match.requires_review}")

    audited = text(
        "SELECT block_reason FROM linkgate.confidence_audit"
        " WHERE record_id ->> 'source_id' = :source AND record_id ->> 'target_id' = 'doubtful'"
    )
    print(f"audit after rollback: {session.scalar(audited, {'source': SOURCE})}")
