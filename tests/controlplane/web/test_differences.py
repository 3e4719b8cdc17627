import pytest

from linkgate.review.records import End, Record
from linkgate.web.differences import compare


@pytest.mark.parametrize(
    ("values", "marked", "agreement"),
    [
        (["Hans Baldung", "BALDUNG,\u00a0Hans"], [[], []], "same"),
        (["Rene\u0301e", "Renée"], [[], []], "same"),
        (["Renée A. Lind", "Renee Lind"], [["Renée A"], ["Renee"]], "differs"),
        (["1901", "1901", "1910"], [[], [], ["1910"]], "differs"),
        (["-350", "350"], [["-350"], ["350"]], "differs"),
        (["1901-1950", "1901 to 1950"], [[], ["to"]], "differs"),
        (["1.25", "25.1"], [["1.25"], ["25.1"]], "differs"),
        (["सीता", "सोता"], [["सीता"], ["सोता"]], "differs"),
        (["1901", None], [[], []], "missing"),
        (["x " * 600 + "a", "x " * 600 + "b"], [[], []], "missing"),
    ],
)
def test_only_words_that_differ_are_marked(values, marked, agreement):
    (row,) = compare([Record(End(("id",)), fields={"f": value}) for value in values])
    assert [[part.text for part in cell if part.differs] for cell in row.cells] == marked
    assert row.agreement == agreement
