import polars as pl
import pytest

from lastlook.tables.design.prose import is_prose


@pytest.mark.parametrize(
    ("header", "values", "expected"),
    [
        ("message", ["Ok lar... Joking wif u oni", "Call me when you can", "Ok"], True),
        ("complaint", ["chest pain", "Short of breath"], True),
        ("memo", ["PAYMENT TO THE CORNER SHOP FOR MILK AND BREAD ON MONDAY"], True),
        ("email", ["Dear all, the meeting has moved to the large room at ten."], True),
        ("评论", ["这个产品质量很好我很喜欢", "送货太慢了不满意"], True),
        (
            "passenger",
            ["Braund, Mr. Owen Harris", "Cumings, Mrs. John Bradley (Florence Briggs Thayer)"],
            False,
        ),
        ("who", ["ADA LOVELACE", "LUDWIG VAN BEETHOVEN"], False),
        ("customer name", ["ada lovelace", "alan turing"], False),
        ("姓名", ["王小明", "李华"], False),
        ("where", ["12 High Street, Leeds", "221B Baker Street, London NW1"], False),
        ("ticket", ["A/5 21171", "PC 17599", "113803"], False),
        ("contact", ["ada@example.org", "alan@example.org"], False),
    ],
)
def test_prose_is_told_from_names_addresses_and_codes(header, values, expected):
    assert is_prose(header, pl.Series(values)) == expected
