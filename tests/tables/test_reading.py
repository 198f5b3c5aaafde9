from datetime import datetime

import polars as pl
import pytest

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.tables.read import delimited
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_like, read_table
from lastlook.tables.value_text import labels


def kinds(table):
    return {column.name: column.kind for column in table.columns}


@pytest.mark.parametrize(
    ("name", "shape", "not_numbers"),
    [
        ("delaney-processed.csv", (1128, 10), {"smiles": "smiles", "Compound ID": "text"}),
        ("BBBP.csv", (2050, 4), {"smiles": "smiles", "name": "text"}),
        ("winequality-white.csv", (4898, 12), {}),
        ("penguins.csv", (344, 8), {"sex": "category"}),
        ("penguins_raw.csv", (344, 17), {"Date Egg": "date", "Comments": "text", "Species": "category"}),
        ("bank.csv", (4521, 17), {"y": "category"}),
        ("titanic_train.csv", (891, 12), {"Ticket": "text", "Cabin": "text", "Embarked": "category"}),
        ("titanic_test.csv", (418, 11), {"Name": "text"}),
        ("day.csv", (731, 16), {"dteday": "date"}),
        ("parkinsons_updrs.data", (5875, 22), {}),
        ("ENB2012_data.xlsx", (768, 10), {}),
        ("german.data", (1000, 21), {"column_1": "category"}),
        ("california_housing.csv", (20640, 10), {"ocean_proximity": "category"}),
    ],
)
def test_real_tables_need_no_options(data, name, shape, not_numbers):
    table = read_table(data / name)
    assert table.frame.shape == shape
    assert not_numbers.items() <= kinds(table).items()
    assert not_numbers or set(kinds(table).values()) == {"number"}
    assert read_table(data / name, table.reading.options).frame.equals(table.frame)


def test_a_marker_matches_numbers_by_value(data):
    with pytest.raises(AmbiguousError, match="16,701 cells with -200") as asked:
        read_table(data / "AirQualityUCI.csv")
    frame = read_table(data / "AirQualityUCI.csv", ReadOptions(missing=["-200"])).frame
    assert read_table(
        data / "AirQualityUCI.csv", ReadOptions(missing_in=asked.value.choices[0][0])
    ).frame.equals(frame)
    assert frame.shape == (9357, 15)
    assert frame.row(0)[:3] == (datetime(2004, 3, 10), 18 * 3600, 2.6)
    assert frame["C6H6(GT)"].null_count() == 366  # Written -200,0.
    assert frame["CO(GT)"].min() > 0


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "?", "NA", "-", "nan", "#DIV/0!", "None"], [1] + [None] * 6),
        (["1,5", "1.234,5", "-2"], [1.5, 1234.5, -2]),
        (["1,234.5", "12,34,567"], [1234.5, 1234567]),
        (["1 234", "5\u00a0678", "1'000"], [1234, 5678, 1000]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["$1,200.50", "-$3", "($2.50)"], [1200.5, -3, -2.5]),
        (["45%", "2,5 %"], [45, 2.5]),
        (["−3", "2.50-", "\uff11\uff12"], [-3, -2.5, 12]),
        (["inf", "-Infinity", "1e-3"], [None, None, 0.001]),
        (["CHF 7'563.25", "CHF 12.–", "-CHF 3"], [7563.25, 12, -3]),
        (["R$ 2.882,88", "R$ -4,50"], [2882.88, -4.5]),
        (["1 200,50 zł", "3,00 zł"], [1200.5, 3]),
        (["12.5 EUR", "EUR 3", "4"], [12.5, 3, 4]),
        ([f"{i}.5 kg" for i in range(6)], [i + 0.5 for i in range(6)]),
        (["1:37:51", "59:10", "0:00:01.5"], [5871, 3550, 1.5]),
        (["4:12", "3:26.5"], [252, 206.5]),
        (["18:00", "09:31", "0:05"], [64800, 34260, 300]),
        (["12:05 AM", "1:05 pm", "3 PM"], [300, 47100, 54000]),
        (["2 days 03:00:00", "0 days 00:01:30"], [183600, 90]),
        (
            [f"{i}h 30m" for i in range(25)] + ["45 min", "PT1M5S"],
            [i * 3600 + 1800 for i in range(25)] + [2700, 65],
        ),
        (["01.5", "02"], [1.5, 2]),
    ],
)
def test_numbers(column, cells, values):
    assert column(cells) == ("number", values)


@pytest.mark.parametrize(
    "cells",
    [
        ["00123", "45"],
        ["9007199254740993", "1"],
        ["EU", "NA", "AS"],
        ["EMEA", "NA", "APAC"],
        ["None", "Some", "unknown"],
        ["none", "unknown", "-"],
        ["true", "false"],
        ["+", "-"],
        ["1:10", "1:20", "1:40"],
        ["36 months", "60 months"],
        ["<=50K", ">50K"],
        ["<5", "5", "10", ">10"],
        ["2D", "3D"],
        ["CAD001", "CAD002"],
        ["18-24", "25-34"],
        ["1.2.10", "1.3.11"],
        ["$1", "€2"],
        ["0", "1", "2", "3+"],
        ["CO", "NO", "SO", "CN"],
        ["C85", "C11", "B22", "C123"],
        ["ICON", "SOS", "Boss", "Cons", "CCC", "BB"],
        ["AAA", "BBB", "CCC", "CC", "B"],
    ],
)
def test_labels_keep_their_spelling(column, cells):
    assert column(cells) == ("category", cells)


@pytest.mark.parametrize("others", [["MALE", "FEMALE"], ["M", "F"], ["YES", "NO"], ["red", "blue"]])
def test_na_among_ordinary_labels_is_missing(column, others):
    assert column([*others, "NA", "?"]) == ("category", [*others, None, None])


def test_smiles(column):
    molecules = ["CCO", "c1ccccc1", "CC(=O)O", "[Na+].[Cl-]", "C/C=C\\C", "not one"]
    assert column([*molecules, "NA"]) == ("smiles", [*molecules, None])
    assert column([f"{each} |&1:1,3|" for each in molecules])[0] == "smiles"


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *[
            (cell, datetime(2024, 1, 31))
            for cell in [
                *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31.01.24", "31-Jan-24"),
                *("31 January 2024", "Jan 31, 2024", "Wed, January 31st 2024", "31JAN2024", "2024年1月31日"),
            ]
        ],
        *[
            (cell, datetime(2024, 1, 31, 13, 5, 9))
            for cell in [
                *("2024-01-31-13:05:09", "2024-01-31_13-05-09", "20240131T130509", "31JAN2024:13:05:09"),
                *("31/Jan/2024:14:05:09 +0100", "Wed Jan 31 13:05:09 2024", "Wed Jan 31 13:05:09 UTC 2024"),
                *(
                    "January 31, 2024 at 1:05:09 p.m.",
                    "2024-01-31 13:05:09 CET",
                    "2024-01-31T14:05:09+01:00[Europe/Paris]",
                ),
            ]
        ],
        ("2024-03", datetime(2024, 3, 1)),
        ("2024Q2", datetime(2024, 4, 1)),
        ("2024-01-31T13:05:09.25", datetime(2024, 1, 31, 13, 5, 9, 250000)),
        ("1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("1/31/2024 1:05:09 pm", datetime(2024, 1, 31, 13, 5, 9)),
        ("2024-01-31T13:05:09Z", datetime(2024, 1, 31, 13, 5, 9)),
        ("2024-01-31 23:00:00-03:30", datetime(2024, 2, 1, 2, 30)),
    ],
)
def test_dates(column, cell, moment):
    assert column([cell, "NaT", ""]) == ("date", [moment, None, None])


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("date", "20240131", datetime(2024, 1, 31)),
        ("date", "20240131120000", datetime(2024, 1, 31, 12)),
        ("date", "45322.5", datetime(2024, 1, 31, 12)),
        ("date", "1706702400", datetime(2024, 1, 31, 12)),
        ("date", "1706702400000", datetime(2024, 1, 31, 12)),
        ("date", "2024", datetime(2024, 1, 1)),
        ("number", "36 months", 36),
        ("number", "1:10", 4200),
        ("number", "TRUE", 1),
        ("category", "4:12", "4:12"),
        ("smiles", "CO", "CO"),
    ],
)
def test_a_forced_kind_holds(column, kind, cell, value):
    assert column([cell], kinds={"x": kind}) == (kind, [value])


@pytest.mark.parametrize(
    ("cells", "field", "answers"),
    [
        (["01/02/2024"], "day_first", [[datetime(2024, 2, 1)], [datetime(2024, 1, 2)]]),
        (["1.234", "12"], "decimal", [[1.234, 12], [1234, 12]]),
        (["1,234"], "decimal", [[1234], [1.234]]),
        (
            [*range(30), "<0.5", "> 40"],
            "bounds",
            [[*range(30), 0.5, 40], [*range(30), 0.25, 40], [*range(30), None, None]],
        ),
        ([*range(30), "n.d."], "kinds", [[*range(30), None], [*map(str, range(30)), "n.d."]]),
    ],
)
def test_doubts_are_asked_about_and_each_answer_works(column, cells, field, answers):
    with pytest.raises(AmbiguousError, match=r"'x'.*line \d+") as caught:
        column(cells)
    assert caught.value.field == field
    assert [column(cells, **{field: value})[1] for value, _ in caught.value.choices] == answers


def test_other_columns_settle_a_doubt(read):
    table = read("a;b;c;d\n1.234;2,5;01/02/2024;31/01/2024\n")
    assert table.frame.row(0)[:3] == (1234, 2.5, datetime(2024, 2, 1))
    assert read('a,b\n1.234,"1,234"\n').frame.row(0) == (1.234, 1234)


def test_a_stray_word_among_few_numbers_is_noted(read):
    table = read("x,y\n" + "1,a\n2,b\n" * 5 + "oops,a\n")
    assert "'oops' in row 10 (line 12)" in table.reading.notes[0]


@pytest.mark.parametrize(
    "above",
    [
        "Report\n\n",
        "Report,,\n,,\n",
        "sep=,\n",
        "Rows,2,\nMade,2024-01-01,\n\n",
        "Size,,Who\n",
        "# a, b, c, d\n",
    ],
)
@pytest.mark.parametrize("below", ["", "(mm),(g),\n", "mm,g,\n"])
def test_titles_units_and_totals_are_skipped_with_a_note(read, above, below):
    table = read(f"{above}a,b,c\n{below}1,2,x\n3,4,y\n5,6,x\n7,8,y\n9,0,x\nTotal,20,\n")
    assert table.frame.to_dict(as_series=False) == {
        "a": [1, 3, 5, 7, 9],
        "b": [2, 4, 6, 8, 0],
        "c": list("xyxyx"),
    }
    assert len(table.reading.notes) == 2 + bool(below)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,2\n3,4\n", ["column_1", "column_2"], 2),
        ("p,x\ne,x\np,b\ne,b\n", ["column_1", "column_2"], 4),
        ("pet,size\ncat,small\ndog,big\n", ["pet", "size"], 2),
        ("0,1,2\n0.5,3,7\n1.5,2,8\n", ["0", "1", "2"], 2),
        ("country,2019,2020\nChad,5,3\nPeru,1,2\n", ["country", "2019", "2020"], 2),
        (",a\n0,5\n1,6\n", ["column_1", "a"], 2),
        (" a ,a,a_2,a\n1,2,3,4\n", ["a", "a_3", "a_2", "a_4"], 1),
        ("# a b\n1.5 2\n3.5 4\n", ["a", "b"], 2),
        ("  a    b\n 1.5   20\n13.5    4  \n", ["a", "b"], 2),
        ("a,b\n1,2,\n3,4,\n", ["a", "b"], 2),
        ("a,b,\n1,2\n3,4\n", ["a", "b"], 2),
        ("name\nJo Ray\nAl Day\n", ["name"], 2),
        ("x\n1,5\n2,5\n", ["x"], 2),
        ("when\n1 Jan 2024\n2 Jan 2024\n", ["when"], 2),
        ("^a.*$,*,line\n1,x,2024-01-01\n?,NA,\n", ["^a.*$", "*", "line"], 2),
    ],
)
def test_headers(read, content, names, rows):
    frame = read(content).frame
    assert (frame.columns, frame.height) == (names, rows)


@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize("names", [["1", "2", "5"], ["Fiat 128", "Valiant", "Volvo 142E"]])
def test_row_names_as_r_writes_them(read, file, separator, names):
    rows = [['"a"', '"b"'], *([f'"{name}"', f"{i}.5", '"x"'] for i, name in enumerate(names))]
    content = "".join(separator.join(row) + "\n" for row in rows)
    table = read(content)
    assert table.frame.columns == ["row_name", "a", "b"]
    assert table.frame["a"].to_list() == [0.5, 1.5, 2.5]
    assert read_table(file(content), table.reading.options).frame.equals(table.frame)
    assert read_like(file(content), {"a": "number"}, table.reading).frame.equals(table.frame)


def test_corrections(read):
    assert read("7,9\n3,4\n", header=1).frame.columns == ["7", "9"]
    assert read("a,b\nc,d\n", header=0).frame.height == 2
    assert read("a,b\nc,d\ne,f\n", header=2).frame.rows() == [("e", "f")]
    assert read("a;b,c\nx;y,z\n", separator=",").frame.rows() == [("x;y", "z")]
    assert read("a,b\n1.50,007\n", kinds={"a": "category", "b": "number"}).frame.rows() == [("1.50", 7)]


ROWS = "".join(f"{i},secret{i},{i}.5\n" for i in range(300))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (f"a,b,c\n{ROWS}1,secret\n{ROWS}", {}, "Line 302 has 2 cells"),
        (f"a,b,c\n{ROWS}1,secret,2,\n{ROWS}", {}, "Line 302 has 4 cells"),
        (f'a,b,c\n1,"two\nlines",2\n\n{ROWS}1,"secret,"\n', {}, "Line 305 has 2 cells"),
        (f"a,b,c\n1,secret\n{ROWS}", {}, "Line 2 has 2 cells"),
        (f"1,secret\n{ROWS}", {}, "Line 1 has 2 cells"),
        (f"a,b\n0,secret,1\n{ROWS}", {}, "Line 1 has 2 cells"),
        ("a,b\n1.5,secret,1\n2.5,x,2\n3.5,y,3\n", {}, "Line 1 has 2 cells"),
        (f'a,b,c\n{ROWS}1,2,"secret\n{ROWS}', {}, "Line 302 opens a quotation mark"),
        (f'a,b,c\n1,2,"secret\n{ROWS}', {}, "Line 2 opens a quotation mark"),
        ("", {}, "no table"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,2\n", {"header": 9}, "Line 9"),
        ("a,b\n1,2\n", {"kinds": {"c": "text"}}, "no such column"),
        ("a,b\n1,x\n", {"kinds": {"b": "number"}}, "holds no numbers"),
        ('[{"a": 1}]', {}, "JSON"),
        (b"\x1f\x8b\x08\x00", {}, "gzip, but is damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40), {}, "is an image"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", {}, "is an image"),
        (f"a,b,c\n{ROWS}1,secret\n{ROWS}", {"short_rows": False}, "Line 302 has 2 cells, but"),
        (f"a,b,c\n{ROWS},,,,secret\n{ROWS}", {}, "Line 302 has 5 cells"),
        (bytes(range(256)), {}, "not text"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_refusals_name_the_cause_and_quote_no_row(read, content, options, message):
    with pytest.raises(LastlookError, match=message) as caught:
        read(content, **options)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("windows-1252", "é"),
        ("windows-1251", "север"),
        ("gb18030", "地区"),
        ("cp932", "東京"),
        ("utf-16", "é"),
    ],
)
@pytest.mark.parametrize("rows_above", [0, 1100])
def test_another_encoding_is_asked_about_without_showing_a_row(read, encoding, word, rows_above):
    content = ("a,b\n" + f"1,{'x' * 1000}\n" * rows_above + f"31337,{word}\n").encode(encoding)
    with pytest.raises(AmbiguousError, match="not in UTF-8") as asked:
        read(content)
    choices = dict(asked.value.choices)
    assert next(iter(choices)) == ("utf-16" if encoding == "utf-16" else "windows-1252")
    assert encoding == "utf-16" or choices[encoding].endswith(f": {word}")
    assert "31337" not in str(choices)
    assert read(content, encoding=encoding).frame.row(-1) == (31337, word)


@pytest.mark.parametrize("name", ["klingon", "hex", "punycode", "a\0"])
def test_an_encoding_must_be_one(name):
    with pytest.raises(ValueError, match="no such encoding"):
        ReadOptions(encoding=name)


def test_late_cells_decide_for_the_whole_column(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200)
    early = "".join(f"{i};{i}.50;1.234;{i};\n" for i in range(300))
    frame = read(f"a;b;c;d;e\n{early}007;?;2,5;0.5;x\n").frame
    assert frame.rows()[-2:] == [("299", 299.5, 1234, 299, None), ("007", None, 2.5, 0.5, "x")]


@pytest.mark.parametrize("rows", [1, 2, 3, 10, 200])
def test_examples_never_line_up_into_a_row(read, rows):
    table = read("a,b,c\n" + "".join(f"{i},{2 * i},n{i}\n" for i in range(rows)))
    whole = set(zip(*map(labels, table.frame), strict=True))
    assert whole.isdisjoint(zip(*(column.examples for column in table.columns), strict=False))
    assert [column.distinct for column in table.columns] == [rows] * 3
    assert table.columns[-1].examples


def test_labels_of_any_column():
    assert labels(pl.Series("^a$", [3.0, -0.0, 2.5, None])).to_list() == ["3", "0", "2.5", None]
    assert labels(pl.Series([datetime(2024, 1, 2), datetime(2024, 1, 2, 3)])).to_list() == [
        "2024-01-02",
        "2024-01-02 03:00:00",
    ]


class TestPredictionUploads:
    TRAINING = "size;when;code;region;sex;y\n1,5;31/01/2024;A1;NA;male;0\n-200;01/02/2024;007;EU;NA;1\n"

    @pytest.fixture
    def like(self, read, file):
        def run(content, training=self.TRAINING, target="y"):
            trained = read(training, missing=["-200"])
            features = {name: kind for name, kind in kinds(trained).items() if name != target}
            return read_like(file(content), features, trained.reading).frame

        return run

    def test_one_row_is_read_as_in_training(self, like):
        frame = like("Size;when;code;region;sex;extra\n1.234;01/02/2024;12;NA;NA;03/04/2024\n")
        assert frame.rows() == [(1234, datetime(2024, 2, 1), "12", "NA", None, "03/04/2024")]
        assert frame.columns[0] == "size"

    def test_columns_that_the_model_does_not_use_are_typed_only_if_they_fit(self, like):
        assert like("size,y\n1,0.0\n2,1\n")["y"].to_list() == [0, 1]
        assert like("size,y\n1,0.0\n2,to do\n")["y"].to_list() == ["0.0", "to do"]

    def test_empty_columns_and_markers(self, like):
        frame = like("size,when,code,region\n-200.0,,,EU\n")
        assert frame.rows() == [(None, None, None, "EU")]
        assert frame.dtypes == [pl.Float64, pl.Datetime("us"), pl.String, pl.String]

    def test_a_word_among_numbers_is_refused(self, like):
        with pytest.raises(LastlookError, match=r"'size' has 'big' in row 1 \(line 3\)"):
            like("size,code\n1,A1\nbig,A1\n")

    def test_without_a_header_the_target_may_be_left_out(self, like):
        training = "0,a,5\n1,b,6\n0,a,7\n"
        for content in ["b,8\n", "1,b,8\n"]:
            assert like(content, training, "column_1").select("column_2", "column_3").rows() == [("b", 8)]
        with pytest.raises(LastlookError, match="cannot be matched"):
            like("8\n", training, "column_1")

    @pytest.mark.parametrize("block", [1, 10**6])
    @pytest.mark.parametrize(
        ("content", "sizes"),
        [
            ("size,code\n1,A\n,\n2,B\n,\n\n", [1, None, 2]),
            ("size,code\n\n,\n1,A\n\n2,B", [None, None, 1, None, 2]),
            ('size\n1\n\n""\n3\n', [1, None, None, 3]),
            ("size,code\n-,-\n1,A\n2,B\n", [None, 1, 2]),
            ('Title\n\nsize,"a\nb"\n1,"x\n\ny"\n\n2,z\n', [1, None, 2]),
            ("code,size\nA,1\nB,2\nTotal,3\n", [1, 2, 3]),
            ("size,code\n1,A\n2,B\nTotal,\n", [1, 2, None]),
        ],
    )
    def test_every_row_down_to_the_last_filled_one_is_kept(self, like, monkeypatch, block, content, sizes):
        monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 10**6 if "Total," in content else block)
        assert like(content)["size"].to_list() == sizes

    def test_sparse_first_rows_are_kept_without_a_header(self, like):
        frame = like(",,\n,a,\n1,b,8\n0,a,7\n", "0,a,5\n1,b,6\n0,a,7\n", "column_1")
        assert frame["column_2"].to_list() == [None, "a", "b", "a"]

    def test_units_are_an_empty_row_only_if_training_had_them(self, like):
        content = "size,mass,y\ncm,kg,s\n1,2,3\n4,5,6\n"
        assert like(content, training=content)["size"].to_list() == [None, 1, 4]
        with pytest.raises(LastlookError, match="'size' has 'cm' in row 0"):
            like(content)
