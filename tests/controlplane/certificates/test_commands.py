import csv
import json

from linkgate import certificates
from linkgate.database import scalar
from tests.support.certificates import certified, fill, sampled
from tests.support.histories import record
from tests.support.links import TABLE
from tests.support.logs import offline

SHOW = ("certify", "show", "--table", TABLE)
DRAW = ("certify", "draw", "--table", TABLE)


def read(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def label(sheet, words):
    rows = read(sheet)
    with sheet.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"outcome": word} for row, word in zip(rows, words, strict=True))


def test_from_a_draw_to_a_sentence_that_an_export_bears_out(db, cli, tmp_path):
    fill(db, range(200), matcher="names")
    sheet, rest, export = (tmp_path / name for name in ("sheet.csv", "rest.csv", "log.jsonl"))
    drawn = cli(*DRAW, "-n", 60, "--nonce", "the auditor's é", "-o", sheet)
    assert "drew 60 of 200 published links" in drawn.stderr
    label(sheet, ["failure"] + ["success"] * 29 + [""] * 30)
    assert cli("outcomes", sheet, "--table", TABLE).exit_code == 0
    half = cli(*SHOW, "--require", 0.9)
    assert half.exit_code == 1
    assert "30 unanswered" in half.stdout
    assert "Finish the sheet" in half.stderr

    result = certificates.latest(db, TABLE)
    assert cli("certify", "sheet", result.id, "-o", rest).exit_code == 0
    assert [row["outcome"] for row in read(rest)] == [row["outcome"] for row in read(sheet)]
    label(rest, ["failure"] + ["success"] * 59)
    assert cli("outcomes", rest, "--table", TABLE).exit_code == 0
    sentence = (
        f"At most 13 (6.5%) of the 200 links published in {TABLE} on {result.drawn_at.day} "
        f"{result.drawn_at:%B %Y} are false, with 95% confidence "
        f"(certificate {result.id}, draw 1 of that table: 60 sampled, 1 false).\n"
    )
    assert cli(*SHOW).stdout == cli("certify", "show", result.id).stdout == sentence
    assert [cli(*SHOW, "--require", each).exit_code for each in (0.935, 0.936)] == [0, 1]
    shown = json.loads(cli(*SHOW, "--json").stdout)
    wanted = {"links": 200, "sampled": 60, "false": 1, "unanswered": 0, "at_most_false": 13}
    assert shown.items() >= (wanted | {"confidence": 0.95, "nonce": "the auditor's é"}).items()
    assert cli("export", export).exit_code == 0
    assert sentence in offline("verify", "--file", export).stdout
    assert f"{sentence}Since then 0 links were added and 1 removed" in cli("status").stdout
    gauge = f'linkgate_certified_precision{{table="{TABLE}",tier="all"}} {187 / 199}'
    assert gauge in cli("status", "--prometheus").stdout


def test_a_requirement_is_of_the_last_draw_and_of_the_table_today(db, cli):
    def refusal():
        result = cli(*SHOW, "--require", 0.9)
        assert result.exit_code == 1
        return result.stderr

    assert "There is no certificate" in refusal()
    fill(db, range(50))
    certified(db, 30)
    assert cli(*SHOW, "--require", 0.9).exit_code == 0
    fill(db, range(50, 60))
    assert "moved too far" in refusal()
    certified(db, None, false=9, target=0.9)
    assert "Mend the table" in refusal()
    certified(db, 5)
    assert "too small" in refusal()
    unsure = sampled(db, certified(db, 60))[:7]
    record(db, dict.fromkeys(unsure, "partial"))
    assert "count as false: 7. Look at them again" in refusal()
    id = scalar(db, "SELECT linkgate.open_draw(%s, 5)", [TABLE])
    assert "Finish the sheet" in refusal()
    assert "has no sample yet" in cli("status").stdout
    listed = json.loads(cli("certify", "list", "--json").stdout)
    assert [each["state"] for each in listed] == ["opened", *["finished"] * 2, "failed", "finished"]
    assert len(cli("certify", "list", "--table", TABLE).stdout.splitlines()) == 6
    assert len(cli("certify", "sheet", id).stdout.splitlines()) == 6


def test_a_target_chooses_the_size_and_says_what_it_assumed(db, cli):
    fill(db, range(400))
    result = cli(*DRAW, "--target", 0.95, "--json")
    drawn = json.loads(result.stdout)
    assert len(drawn["sample"]) == drawn["sampled"] == 107
    assert "They certify 95% if at most 2 are false or unanswered" in result.stderr
    assert "assumes a real precision of 98.75%" in result.stderr


def test_a_mistake_leaves_no_draw_and_no_file(db, cli, tmp_path):
    sheet = tmp_path / "sheet.csv"
    assert cli(*DRAW, "-n", 5, "--target", 0.9, "-o", sheet).exit_code == 2
    assert not sheet.exists()
    sheet.write_text("someone's work")
    assert cli(*DRAW, "-o", sheet).exit_code == 2
    assert sheet.read_text() == "someone's work"
    for words in (["show"], ["show", 999], ["sheet", 999], ["draw", "--table", "pg_class"]):
        assert cli("certify", *words).exit_code == 2
    assert certificates.listed(db) == []


def test_a_reviewer_draws_and_an_auditor_reads(db, cli, role):
    fill(db, range(5))
    drawn = certified(role("linkgate_reviewer"), 2)
    auditor = role("linkgate_auditor")
    auditor.execute("SET default_transaction_read_only = on; SET TimeZone = 'Asia/Kolkata'")
    (standing,) = certificates.standing(auditor)
    assert (standing.certificate, standing.since.links) == (drawn, 5)
