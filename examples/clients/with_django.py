"""Django's ORM, on a table with on_block = "reject"."""

import os
import uuid

import django
from django.conf import settings
from django.db import IntegrityError, connection, models, transaction
from django.utils import timezone
from psycopg.conninfo import conninfo_to_dict

import linkgate

SOURCE = f"demo:{uuid.uuid4()}"
EVIDENCE = [
    {"signal_name": "full_name", "weight": 0.7},
    {"signal_name": "birth_year", "weight": 0.3},
]

options = conninfo_to_dict(os.environ["LINKGATE_DSN"])
database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname")}
settings.configure(DATABASES={"default": database | {"OPTIONS": options}}, USE_TZ=True)
django.setup()


class Match(models.Model):
    """The gate's own columns need no fields."""

    id = models.BigAutoField(primary_key=True)
    source_id = models.TextField(default=SOURCE)
    target_id = models.TextField()
    confidence_score = models.IntegerField()
    confidence_tier = models.TextField()
    evidence = models.JSONField()
    match_method = models.TextField(default="fuzzy")
    last_reviewed = models.DateTimeField(default=timezone.now)
    requires_review = models.BooleanField(default=False)

    class Meta:
        app_label = "links"
        db_table = '"db2"."identity_matches"'
        managed = False

    def save(self, **options):
        super().save(**options)
        self.refresh_from_db()  # the row holds the gate's verdict, and the object only the claim


def claim(target, score, tier):
    return Match.objects.create(
        target_id=target, confidence_score=score, confidence_tier=tier, evidence=EVIDENCE
    )


match = claim("good", 90, "VERIFIED")
print(f"pass: stored as {match.confidence_score} {match.confidence_tier}")

match.save()
print(f"save of every column: still {match.confidence_score}")

try:
    with transaction.atomic():
        claim("doubtful", 30, "SPECULATIVE")
except IntegrityError as error:
    blocked = linkgate.Blocked.from_error(error)
    if blocked is None:
        raise
    print(f"block: {blocked.report.reason}")

match.confidence_score, match.confidence_tier = 60, "PROBABLE"
match.last_reviewed = timezone.now()
match.save()  # a hold raises nothing
print(f"hold: still {match.confidence_score}, requires_review {match.requires_review}")

# The Python API works on Django's own connection.
report = linkgate.check(
    connection.connection,
    "db2.identity_matches",
    Match.objects.filter(id=match.id).values().get(),
)
print(f"another claim now: {report.reason}")

with connection.cursor() as cursor:
    cursor.execute(
        "SELECT block_reason FROM linkgate.confidence_audit"
        " WHERE record_id ->> 'source_id' = %s AND record_id ->> 'target_id' = 'doubtful'",
        [SOURCE],
    )
    print(f"audit after rollback: {cursor.fetchone()[0]}")
