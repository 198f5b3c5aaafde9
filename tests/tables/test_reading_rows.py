"""Rows and cells that look like data and are not, and the reverse."""

import numpy as np
import polars as pl
import pytest

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.protocol.experiment import ExperimentSpec
from lastlook.tables.design.designer import design_experiment
from lastlook.tables.design.suggestions import suggest
from lastlook.tables.read.reader import read_like

RANDOM = np.random.default_rng(1)
SHOPS = pl.DataFrame(
    {
        "shop": np.repeat(["inn", "pub", "bar"], 8),
        "staff": RANDOM.integers(1, 30, 24).astype(float),
        "rent": RANDOM.uniform(1, 9, 24).round(1),
        "sales": RANDOM.uniform(100, 900, 24).round(2),
    }
)
HEADER, *LINES = SHOPS.write_csv().splitlines()


def summed(label, rows=SHOPS, rent="sum"):
    return f"{label},{rows['staff'].sum():g},{getattr(rows['rent'], rent)():.2f},{rows['sales'].sum():.2f}"


@pytest.mark.parametrize(
    "below",
    [
        [summed("")],
        [summed("Gesamt", rent="mean")],
        [summed("Grand Total: 24")],
        [f",,,{SHOPS['sales'].sum():.2f}"],
        [summed("Summe"), "Mittelwert," + ",".join(f"{each:.2f}" for each in SHOPS.mean().row(0)[1:])],
        [summed("Total"), "Avg,12,4.4,500"],
        [summed("All shops"), "Page 1 of 1,,,"],
        ["", "Source: a survey"],
        ["Source: a survey, 2024", "(24 rows)"],
        ["", "Notes,,,", "Rent is monthly,,,", "See the law of 1, 2, 3, 4 and 5 May, as amended"],
        [",,,", "Mean,12,4.4,500", "Max,29,9,900"],
    ],
    ids=lambda lines: lines[-1][:12],
)
def test_totals_and_notes_below_the_table_are_skipped_with_a_note(read, below):
    table = read("\n".join([HEADER, *LINES, *below]))
    assert table.frame.equals(SHOPS)
    assert "Skipped" in table.reading.notes[0]


def test_sums_are_known_at_the_top_between_groups_and_with_decimal_commas(read):
    groups = [[*LINES[at : at + 8], summed(f"Part {at}", SHOPS[at : at + 8])] for at in (0, 8, 16)]
    with_subtotals = [line for group in groups for line in group]
    for lines in [summed("World"), *LINES], with_subtotals, [*with_subtotals, summed("World")]:
        text = "\n".join([HEADER, *lines])
        assert read(text).frame.equals(SHOPS)
        assert read(text.replace(",", ";").replace(".", ",")).frame.equals(SHOPS)


@pytest.mark.parametrize("last", ["Max,3,4.5,120", "SD,3,4.5,120", "new,,,", "inn,900,4.5,120"])
def test_an_unusual_last_row_is_a_row(read, last):
    assert read("\n".join([HEADER, *LINES, last])).frame.height == 25


def test_ordinary_tables_lose_no_row(read):
    for seed in range(150):
        random = np.random.default_rng(seed)
        shape = random.integers(6, 40), random.integers(1, 5)
        cells = [
            random.integers(-2, 3, shape),
            random.poisson(0.7, shape),
            random.lognormal(0, 2, shape).round(1),
        ]
        assert read(pl.DataFrame(cells[seed % 3]).write_csv()).frame.height == shape[0]
    assert read("dose\n" + "\n".join(str(2**i) for i in range(14))).frame.height == 14


@pytest.mark.parametrize("noted", [2, 20, 1000])
def test_omitted_last_cells_are_one_question(read, noted):
    content = "\n".join(["a,b,note", *(f"{i},{i}.5" + ",ok" * (i % noted == noted - 1) for i in range(1000))])
    with pytest.raises(AmbiguousError, match="omitted last cells") as asked:
        read(content)
    frame = read(content, **{asked.value.field: asked.value.choices[0][0]}).frame
    assert (frame.shape, frame["note"].count()) == ((1000, 3), 1000 // noted)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a\tb\tc\n1.5\t\t2\t3\n4.5 \t5 6\n7.5\t8\t9\n", [(1.5, 2, 3), (4.5, 5, 6), (7.5, 8, 9)]),
        (
            '18.0   8  307.0\t"ford torino"\n15.0   6   50.0\t"fiat 128"\n',
            [(18, 8, 307, "ford torino"), (15, 6, 50, "fiat 128")],
        ),
        ("'n','name'\n1,'Lee, Ann'\n2,'O''Neil'\n", [(1, "Lee, Ann"), (2, "O'Neil")]),
        ("n,name\n1,'tis\n2,rock 'n' roll\n3,dogs'\n", [(1, "'tis"), (2, "rock 'n' roll"), (3, "dogs'")]),
        ('n,name\n1,5" nail\n2,"a, b"\n3,2" by 4"\n', [(1, '5" nail'), (2, "a, b"), (3, '2" by 4"')]),
        ("c,n\nx^2,1\nx^3,2\n", [("x^2", 1), ("x^3", 2)]),
        ("BMI,n\n20.5,1\n", [(20.5, 1)]),
    ],
)
def test_dialects(read, content, rows):
    assert read(content).frame.rows() == rows


@pytest.mark.parametrize("upper", ["shop,Before,,After", "shop,Before,Before,After", ",Before,,After"])
def test_two_header_rows_are_joined(read, upper):
    table = read("\n".join([upper, f"{'shop' * upper.startswith(',')},staff,rent,staff", *LINES]))
    assert table.frame.columns == ["shop", "Before staff", "Before rent", "After staff"]
    assert table.frame.rows() == SHOPS.rows()


@pytest.mark.parametrize(
    ("values", "stand_ins"),
    [
        (np.linspace(-5, 35, 50).round(2), [-9999]),
        (np.linspace(0, 90_000, 50).round(), [-999]),
        (np.linspace(10, 300, 50).round(1), [-200] * 3),
        (np.arange(50) % 5 + 1, [98, 99, 99]),
        (np.arange(18, 68), [-1] * 5),
        (np.linspace(0, 40, 50).round(1), [999.9, 999.9, -9]),
    ],
)
def test_a_stand_in_is_asked_about_and_spares_other_columns(read, values, stand_ins):
    content = pl.DataFrame(
        {"n": np.arange(50 + len(stand_ins)) + 60, "x": np.r_[values, stand_ins] * 1.0}
    ).write_csv()
    with pytest.raises(AmbiguousError, match="'x'") as asked:
        read(content)
    missing, kept = (read(content, missing_in=answer) for answer, _ in asked.value.choices)
    assert missing.frame.null_count().row(0) == (0, len(stand_ins))
    assert sum(missing.columns[1].markers.values()) == len(stand_ins)
    assert kept.frame["x"].to_list()[50:] == stand_ins


@pytest.mark.parametrize(
    "values", [range(1, 100), range(-99, 100), [-1, 1] * 9, [0] * 30 + [*range(500, 530)], [*range(30), 5000]]
)
def test_ordinary_ends_raise_no_question(column, values):
    assert column(values) == ("number", list(values))


def test_markers_and_infinities_are_counted(read):
    notes = read("a,b\n-200,1.5\n-200.0,inf\n3,-inf\n", missing=["-200", "-999"]).reading.notes
    assert notes == [
        "The marker -200 matched 2 cells.",
        "The marker -999 matched no cell.",
        "In 'b', 2 infinite values became missing.",
    ]


def test_a_correction_keeps_the_label_na(read):
    content = "x,market\n1,NA\n2,Asia\n3,?\n"
    assert read(content).columns[1].markers == {"NA": 1, "?": 1}
    assert read(content, missing_in={"market": ["?"]}).frame["market"].to_list() == ["NA", "Asia", None]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(
            (name, "category")
            for name in ("zip", "Postal Code", "PLZ", "county_fips", "storeId", "tariff code")
        ),
        *((name, "number") for name in ("lines of code", "paid", "zipper", "price")),
    ],
)
def test_codes_are_categories_by_their_name(read, name, kind):
    table = read(f"{name},y\n" + "".join(f"{20500 + 731 * (i % 9)},{i}.5\n" for i in range(40)))
    assert table.columns[0].kind == kind


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("label", RANDOM.zipf(1.6, 600) % 30, "classification"),
        ("y", RANDOM.integers(0, 26, 900), "classification"),
        ("y", RANDOM.poisson(9, 900), "regression"),
        ("rings", RANDOM.integers(1, 20, 900), "regression"),
    ],
)
def test_numbered_classes_are_told_from_counts(name, values, task):
    frame = pl.DataFrame({"x": RANDOM.normal(size=len(values)), name: values * 1.0})
    assert suggest(frame, dict.fromkeys(frame.columns, "number"), name).task == task


@pytest.mark.parametrize("bound", ["<0.5", "0.5"])
def test_a_measurement_is_refused_as_classes(read, bound):
    rows = "".join(f"{i}.5,{bound if i % 7 == 0 else i % 40 / 10}\n" for i in range(900))
    table = read(f"x,y\n{rows}", kinds={"y": "category"} if "<" in bound else None)
    with pytest.raises(LastlookError, match="'y' is a measurement"):
        design_experiment(table.frame, table.reading.kinds, ExperimentSpec(target="y", task="classification"))


@pytest.mark.parametrize("width", range(5, 14))
def test_a_total_under_any_one_column_is_skipped(read, width):
    table = pl.DataFrame(np.random.default_rng(0).uniform(1, 90, (30, width)).round(2))
    assert read(f"{table.write_csv()}{',' * (width - 1)}{table[:, -1].sum():.2f}").frame.height == 30


def test_a_short_file_to_predict_on_has_no_sums_by_chance(read, file):
    text = "name,visits\n" + "".join(
        f"{name},{n}\n" for name, n in zip("ABCDEF", (1, 0, 2, 3, 0, 6), strict=True)
    )
    trained = read("name,visits\nA,1\nB,2\n").reading
    assert read_like(file(text), trained.kinds, trained).frame["visits"][-1] == 6


def test_a_stand_in_does_not_spread_to_classes(read):
    table = pl.DataFrame({"days": [-1] * 20 + [*range(100, 400, 10)], "y": [-1, 1] * 25})
    with pytest.raises(AmbiguousError) as asked:
        read(table.write_csv())
    assert asked.value.choices[0][0] == {"days": ["-1"]}


def test_single_quotes_inside_quoted_cells_are_text(read):
    table = pl.DataFrame(
        {"parts": [str(["flour", "egg", "oil", "salt", f"n{i}"]) for i in range(30)], "y": 1.5}
    )
    assert read(table.write_csv()).frame.equals(table)


def test_a_header_that_is_too_short_is_refused(read):
    with pytest.raises(LastlookError, match="cannot be matched"):
        read("a,b\n" + "1.5,2.5,3.5,4.5\n" * 9, header=1, separator=",")


def test_three_parts_show_what_two_parts_mean(column):
    assert column(["07:10:15", "09:31", "11:59:02"])[1][1] == 9 * 3600 + 31 * 60
    assert column(["1:02:03", "19:40", "22:10"])[1][1] == 19 * 60 + 40
