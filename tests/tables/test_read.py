import bz2
import csv
import datetime
import gzip
import io
import json
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.errors import InvalidInput, LimitExceeded, NotFound, SamegrainError
from samegrain.tables import limits
from samegrain.tables.read import read_bytes, read_table
from samegrain.tables.write import table_bytes
from tests.support.services import SHARED, needs_shared

ROWS = [
    ["id", "name", "price"],
    ["007", "Café Müller, Söhne", "12,5"],
    ["12345678901234567890", "Null", "NA"],
    ["3", 'a 12" pipe\nand more', ""],
    ["4", " =1+1 ", "1e5"],
]


def spelled(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def read(data, name="in.csv", **reading):
    notes = []
    table = read_bytes(data.encode() if isinstance(data, str) else data, name, note=notes.append, **reading)
    return [table.column_names, *([*row.values()] for row in table.to_pylist())], " ".join(notes)


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return data.getvalue()


FORMS = {
    "clean": spelled(),
    "semicolons": spelled(delimiter=";"),
    "tabs": spelled(delimiter="\t"),
    "bars": spelled(delimiter="|"),
    "all quoted": spelled(quoting=csv.QUOTE_ALL),
    "windows line ends": spelled(lineterminator="\r\n"),
    "old mac line ends": spelled(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no last line end": spelled().rstrip("\n"),
    "end-of-file mark": spelled() + "\x1a",
    "blank lines": "\n\n" + spelled([*ROWS[:2], [], *ROWS[2:], [], []]),
    "excel's hint": "sep=;\n" + spelled(delimiter=";"),
    "trailing delimiter": spelled([[*row, ""] for row in ROWS]),
    "trailing delimiter below the header": spelled([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "spaces in the header": spelled([["id ", " name ", "price"], *ROWS[1:]]),
    "space after each comma": "".join(
        ", ".join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n" for row in ROWS
    ),
    "byte-order mark": spelled().encode("utf-8-sig"),
    "utf-16": spelled(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": spelled().encode("utf-16-le"),
    "gzip": gzip.compress(spelled().encode()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["in.csv", "standard input"])
def test_each_form_of_a_file_gives_the_same_untouched_values(form, name):
    assert read(FORMS[form], name) == (ROWS, "")


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (spelled().encode("cp1252"), "Windows-1252"),
        (spelled([*ROWS[:3], ROWS[3][:2], ROWS[4]]), "1 row with too few values, the first in line 4"),
        ("Customers, by name\n\n" + spelled(delimiter=";"), "left out 1 row above"),
        ("Customers,,\n,,\n" + spelled(), "left out 1 row above"),
        ("Report, Jan 2, 2026\n" + spelled(), "left out 1 row above"),
        ("Report, Monday, all shops, by me\n\n" + spelled(), "left out 1 row above"),
        ("# exported\n" + spelled(), "left out 1 row above"),
        ("Source,CRM\nExported,today\n\n" + spelled(), "left out 2 rows above"),
        (spelled([*ROWS[:2], ["", " ", ""], *ROWS[2:], ["", "", ""]]), "Left out 2 empty rows"),
    ],
)
def test_what_is_left_out_or_assumed_is_said(data, note):
    rows, notes = read(data)
    assert rows == ROWS
    assert note in notes


def test_python_callers_are_warned_of_rows_left_out():
    with pytest.warns(UserWarning, match="Left out 1 empty row"):
        read_bytes(b"a,b\n1,2\n,\n", "in.csv")


def test_an_accent_far_into_the_file_still_decides_the_encoding():
    for encoding in ("cp1252", "utf-8"):
        assert read(("id,name\n" + "1,plain\n" * 50_000 + "2,José\n").encode(encoding))[0][-1] == ["2", "José"]


def test_other_encodings_are_read_when_named():
    assert read("名前,市\n東京商事,港区\n".encode("shift_jis"), encoding="shift_jis")[0][1] == ["東京商事", "港区"]
    with pytest.raises(InvalidInput, match="line 2 is not utf-8"):
        read("a,b\né,2\n".encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (",name\n0,a\n1,b\n", [["column_1", "name"], ["0", "a"], ["1", "b"]]),
        ("name,name,name_2\na,b,c\n", [["name", "name_3", "name_2"], ["a", "b", "c"]]),
        ("name\nCola; 2L\nCola; 1L\nTea; 1L\n", [["name"], ["Cola; 2L"], ["Cola; 1L"], ["Tea; 1L"]]),
        ('name\na\n\n""\nb\n\n', [["name"], ["a"], [""], [""], ["b"]]),
        ("id,name,,\n1,a,x,p\n2,b,y,q\n", [["id", "name", "column_3", "column_4"], [*"1axp"], [*"2byq"]]),
        ("name, full;price, eur\nA, b;1,5\n", [["name, full", "price, eur"], ["A, b", "1,5"]]),
        ("id,name\n\n1,a\n\n2,b\n", [["id", "name"], ["1", "a"], ["2", "b"]]),
        ("id,name\n1,a\n\nnone,b\n3,c\n4,d\n", [["id", "name"], [*"1a"], ["none", "b"], [*"3c"], [*"4d"]]),
        ("Sales\nname,2025,2026\na,1,2\nb,3,4\n", [["name", "2025", "2026"], [*"a12"], [*"b34"]]),
        ('a,b\n12" pipe,x\n3" nail,y\n', [["a", "b"], ['12" pipe', "x"], ['3" nail', "y"]]),
        ('a\tb\n"Big" cola\t"x\nsmall\ty\n', [["a", "b"], ['"Big" cola', '"x'], ["small", "y"]]),
        ("a,b\nx\0,y\n", [["a", "b"], ["x\0", "y"]]),
    ],
)
def test_awkward_tables(text, rows):
    assert read(text)[0] == rows


PHONES = [["Bo Ray", "2 High St", "555 0101"], ["Cy Fox", "9 Low Rd", "555 0102"]]


@pytest.mark.parametrize("lacking", ["unknown", "ex-directory"])
@pytest.mark.parametrize(
    "top",
    [
        [["name", "address1", "phone"]],
        [["name", "address on 31/12/2026", "phone"]],
        [["name", "address", "phone"], []],
        [["name", "", "phone"], ["Di Orr", "", ""]],
    ],
)
def test_a_record_without_a_number_is_no_header(top, lacking):
    rows, _ = read(spelled([*top, ["Ann Lee", "The Mill", lacking], *PHONES]))
    assert rows[0][::2] == ["name", "phone"] and rows[-3][0] == "Ann Lee"


@pytest.mark.parametrize(
    "top",
    [
        [["Customer list", "Acme Ltd", "Page 1"]],
        [["Customers", "Unnamed: 1", "Unnamed: 2"]],
        [["Printed", "2024-03-01T10:00:00Z", "by me"], []],
        [["Customers", "Acme Ltd", "Confidential"], []],
    ],
)
def test_a_title_as_wide_as_the_table_is_no_header(top):
    rows = [["id", "name", "city"], ["1", "Ann Lee", "Leeds"], ["2", "Bo Ray", "York"]]
    assert read(spelled([*top, *rows]))[0] == rows


@pytest.mark.parametrize("gap", [[], [[]]])
def test_a_file_with_two_possible_headers_is_refused(gap):
    text = spelled([["hvem", "hvor1", "tlf"], *gap, ["Ann Lee", "The Mill", "ukendt"], *PHONES])
    with pytest.raises(InvalidInput, match=f"row 1 or row {2 + len(gap)}. Say which with --header-row"):
        read(text)
    assert read(text, header_row=1)[0][-3][0] == "Ann Lee"


@needs_shared
def test_real_workbooks():
    for sheet in ("arts", "other"):
        table = read_table(SHARED / "files/deaths.xlsx", sheet=sheet, note=len)
        assert (table.column_names[:3], table.num_rows) == (["Name", "Profession", "Age"], 14)
    assert read_table(SHARED / "files/geometry.xls", note=len)["C3"].to_pylist() == ["C4", "C5", "C6"]


def test_int96_times_keep_their_year_and_else_their_nanoseconds():
    far = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 0, 0, 0, 7), None]
    columns = {
        "far": far,
        "listed": [far, None, []],
        "nested": [{"n": 1, "at": time} for time in far],
        "keyed": pa.array([[("k", time)] for time in far], pa.map_(pa.string(), pa.timestamp("us"))),
        "fine": pa.array([-1, 10**18 + 1, None], pa.timestamp("ns")),
    }
    data = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), data, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_bytes(data.getvalue(), "in.parquet").equals(pa.table(columns))


def test_json_gets_null_for_what_is_not_finite_inside_a_value():
    table = pa.table({"x": [{"text": 'NaN \\" -Infinity', "of": [float("nan"), -float("inf"), 1.5]}, None]})
    written = json.loads(table_bytes(table, "json"), parse_constant=pytest.fail)
    assert written == [{"x": {"text": 'NaN \\" -Infinity', "of": [None, None, 1.5]}}, {"x": None}]


def test_a_row_of_group_names_is_not_the_header():
    assert read("who,,,where\nid,name,kind,city\n1,a,b,c\n2,d,e,f\n")[0][0] == ["id", "name", "kind", "city"]
    assert read(",,name,city\np,q,a,b\nr,s,c,d\n")[0][1] == ["p", "q", "a", "b"]


def test_a_file_without_a_header():
    assert "--header-row 0" in read("1,Acme\n2,Bolt\n")[1]
    assert read("1,Acme\n2,Bolt\n", header_row=0)[0] == [["column_1", "column_2"], ["1", "Acme"], ["2", "Bolt"]]


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        ("", "in.csv", "it is empty"),
        ("\ufeff\r\n", "in.csv", "it is empty"),
        ("[]", "in.json", "it is empty"),
        ("a,b\n", "in.csv", "a header and no records"),
        ("a,b\n1,2\n1,2,3\n4,5\n", "in.csv", "line 3 has 3 values"),
        ("price\n1,5\n2,5\n3,5\n", "in.csv", "line 2 has 2 values"),
        ("name\nSmith,John\nSmith,Jon\nDoe,Jane\n", "in.csv", "line 2 has 2 values"),
        ("名前,市\n東京商事,港区\n".encode("shift_jis"), "in.csv", "--encoding"),
        ("id,name\n1,Иванов Иван\n".encode("cp1251"), "in.csv", "Name the file's encoding"),
        ('{"a": {"0": "x", "1": "y"}, "b": {"0": "p", "1": "q"}}', "in.json", "no single list of records"),
        (bz2.compress(b"a,b\n1,2\n"), "in.csv.bz2", "not by gzip"),
        ("<html><table><tr><td>a", "in.xls", "a web page"),
        ('a,b\n1,"open\n2,swallowed\n3,"x"\n', "in.csv", "quotation mark in line 2"),
        ('a,b\n1,2\n3,"cut sho', "in.csv", "quotation mark in line 3"),
        ('{"a": 1}\n{"a": \n', "in.jsonl", "is not JSON"),
        ('{"a": 1}\n"b"\n', "in.jsonl", "see line 2"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-9], "in.csv.gz", "cut short"),
        (b"PAR1 and no more", "in.parquet", "not Parquet"),
        (b"PK\x03\x04 and no more", "in.xlsx", "not a workbook"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(data, name, cause):
    with pytest.raises(InvalidInput, match=f"Cannot read {name}: .*{cause}"):
        read(data, name)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(NotFound, match="no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(NotFound, match="no files"):
        read_table(tmp_path)


def test_one_record_a_line():
    lines = ['COCA "COLA", 2L', "", " PAO;1 ", "a\u2028b"]
    assert read("\r\n".join(lines) + "\r\n", "in.txt")[0] == [["text"], *([line] for line in lines)]
    assert read(spelled(delimiter="\t").encode("utf-16"), "saved by excel.txt")[0] == ROWS


@pytest.mark.parametrize("padding", [0, 3000])
def test_json_keeps_text_as_text_and_numbers_whole(padding):
    records = [{"day": "2020-01-02", "n": 2**63 - 1, "x": 1.5, "ok": True}] * (padding + 1) + [{"day": "007", "x": 2}]
    table = read_bytes("\n".join(map(json.dumps, records)).encode(), "in.jsonl")
    assert table.to_pylist()[-2:] == [records[0], {"day": "007", "n": None, "x": 2, "ok": None}]


@pytest.mark.parametrize("late", [{"a": "text"}, {"a": 1, "b": 2}, {"a": 2**70}, {"a": 0.5}])
def test_json_whose_last_line_is_unlike_the_rest(late):
    table = read_bytes(('{"a": 1}\n' * 20_000 + json.dumps(late)).encode(), "in.jsonl")
    assert (table.num_rows, table.column_names) == (20_001, list(late))
    assert table["a"][-1].as_py() in (late["a"], json.dumps(late["a"]))


def test_json_arrays():
    for text in ('[{"a": "x"},\n {"a": "y"}]', '{"rows": [{"a": "x"}, {"a": "y"}]}'):
        assert read(text, "in.json")[0] == [["a"], ["x"], ["y"]]
    rows, notes = read('{"count": 2, "rows": [{"a": "x"}, {"a": "y"}]}', "in.json")
    assert rows == [["a"], ["x"], ["y"]]
    assert "from 'rows'" in notes
    assert read('{"id": 1, "parts": [{"a": "x"}, {"a": "y"}]}', "in.jsonl")[0][0] == ["id", "parts"]


def test_workbook_values_keep_their_types():
    day = datetime.date(2020, 1, 2)
    rows = [["code", "n", "price", "day", "mixed"], ["007", 1, 1.5, day, 12], ["=1+1", 2, 2, None, "NA"]]
    found, notes = read(workbook(Data=[["Stock"], [], *rows[:2], [], rows[2]]), "in.xlsx")
    assert found == [rows[0], ["007", 1, 1.5, day, "12"], rows[2]]
    assert "1 row above" in notes
    assert "1 empty row" in notes


def test_choosing_a_sheet():
    first, second = [["a", "b"], ["1", "2"]], [["c", "d"], ["3", "4"]]
    assert read(workbook(Notes=[["Read me"]], Data=first), "in.xlsx")[0] == first
    both = workbook(North=first, South=second)
    assert read(both, "in.xlsx", sheet="south")[0] == read(both, "in.xlsx", sheet=2)[0] == second
    for sheet in (None, "East"):
        with pytest.raises(InvalidInput, match="'North', 'South'"):
            read(both, "in.xlsx", sheet=sheet)


def test_frames_and_plain_python():
    columns = {"a": ["x", None], "b": [1, 2]}
    for frame in (columns, pa.table(columns), pl.DataFrame(columns), [{"b": 1, "a": "x"}, {"b": 2}]):
        assert read_table(frame).to_pydict() == columns
    with pytest.raises(InvalidInput, match="not this int"):
        read_table(5)


def test_python_values_of_mixed_types_become_text_and_missing_ones_stay_missing():
    rows = [{"zip": 1234}, {"zip": "nan"}, {"zip": float("nan")}, {"zip": None}, {"zip": 10**25}]
    for held in (rows, iter(rows)):
        assert read_table(held)["zip"].to_pylist() == ["1234", "nan", None, None, str(10**25)]
    with pytest.raises(InvalidInput, match="'name' is one value"):
        read_table({"name": "Acme"})


def test_other_things_that_a_program_holds():
    table = pa.table({"text": ["a", "b"]})
    indexed = table.append_column("__index_level_0__", [[7, 3]])
    for held in (["a", "b"], pl.Series(["a", "b"]), table.to_reader(), indexed):
        assert read_table(held).to_pydict() == table.to_pydict()
    for file in (io.StringIO("a,b\né,2\n"), io.BytesIO("a,b\né,2\n".encode("utf-16"))):
        assert read_table(file).to_pylist() == [{"a": "é", "b": "2"}]
    with pytest.raises(InvalidInput, match="Collect it first"):
        read_table(pl.LazyFrame(table))


def test_a_polars_frame_of_any_types_can_be_filtered_and_written():
    columns = {"kind": pl.Series(["a", "b"], dtype=pl.Categorical), "tags": [["x"], None], "part": [{"n": "x"}] * 2}
    frame = pl.DataFrame(columns)
    assert read_table(frame).filter([True, False]).to_pylist() == frame[:1].to_dicts()
    assert read_bytes(table_bytes(pa.table(frame), "parquet"), "in.parquet").to_pylist() == frame.to_dicts()


@pytest.mark.parametrize("told", [{"header_row": "2"}, {"format": 3}, {"encoding": "undefined"}, {"encoding": "\0"}])
def test_a_wrong_way_to_read_is_refused(told):
    with pytest.raises(InvalidInput, match=next(iter(told))):
        read("a,b\n1,2\n", **told)


@pytest.mark.parametrize("path", ["~$book.xlsx", "a\0b", "s3://bucket/in.csv"])
def test_odd_paths_are_refused(path):
    with pytest.raises(SamegrainError, match="Cannot read"):
        read_table(path)


def test_a_text_file_is_a_table_if_it_shows_a_header_and_otherwise_says_so():
    assert read("id;name\n1;a\n2;b\n", "in.txt") == ([["id", "name"], ["1", "a"], ["2", "b"]], "")
    for text, name in [("Smith,John\nDoe,Jane\n", "in.txt"), ("name\nAcme\n", "standard input")]:
        rows, notes = read(text, name)
        assert rows == [["text"], *([line] for line in text.split())]
        assert "--format csv" in notes


def test_a_frame_is_held_to_the_limit_on_a_value():
    with pytest.raises(LimitExceeded, match="column 'a' of record 2"):
        read_table(pl.DataFrame({"a": ["x", "x" * (2 << 20)]}))


def test_parquet_whose_text_is_damaged():
    data = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"a": ["marker"]}), data, compression="none", write_statistics=False)
    with pytest.raises(InvalidInput, match="damaged"):
        read(data.getvalue().replace(b"marker", b"mark\xff\xff"), "in.parquet")


def test_inputs_past_a_limit_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "ALWAYS_FILLED_CELLS", 1 << 20)
    padded = io.BytesIO(workbook(Data=ROWS))
    with zipfile.ZipFile(padded, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", " " * (8 << 20))
    for data, name, cause in [
        ("a,b\n1," + "x" * (2 << 20), "in.csv", "column 'b' of record 1"),
        ("a,b\n1," + "x" * (9 << 20), "in.csv", "longer than 1 MiB"),
        ("a," * 5000 + "a\n1", "in.csv", "5,001 columns"),
        (gzip.compress(b"a,b\n" * (2 << 20)), "in.csv.gz", "unpacks to over"),
        (padded.getvalue(), "in.xlsx", "unpacks to over"),
        ('{"a":' * 100_000, "in.jsonl", "nested too deeply"),
        ("".join(f'{{"k{at % 4000}": 1}}\n' for at in range(8000)), "in.jsonl", "hold almost none"),
        ("a," * 999 + "a\n" + "1\n" * 5000, "in.csv", "hold almost none"),
    ]:
        with pytest.raises(LimitExceeded, match=cause):
            read(data, name)


CELLS = st.text(st.sampled_from('ab1 ,;\t|"\r\né=東'), max_size=6)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS.map("x".__add__), CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_is_read_back(records, delimiter):
    rows = [["one", "two", "three"], *map(list, records)]
    assert read(spelled(rows, delimiter=delimiter, lineterminator="\r\n"))[0] == rows


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.binary(max_size=40) | st.text(st.sampled_from('a1 ,;\t"\r\n{}[]:\\\0é'), max_size=30).map(str.encode),
    st.sampled_from(["in.csv", "in.tsv", "in.txt", "in.jsonl", "in.xlsx", "in.parquet", "in"]),
)
def test_any_bytes_give_a_table_or_one_of_our_errors(data, name):
    try:
        table = read_bytes(data, name, note=len)
    except SamegrainError as error:
        assert str(error).startswith(f"Cannot read {name}: ")
    else:
        table.validate(full=True)
        assert table.num_rows


@pytest.mark.filterwarnings("ignore:.*quotation marks")
def test_stray_quotation_marks_that_pair_up_between_tabs_hide_no_row():
    stray = b'id\tname\tsize\n1\t"Big pipe\t5\n2\tElbow\t6\n3\tPipe 3"\t7\n'
    assert read_bytes(stray, "in.tsv")["name"].to_pylist() == ['"Big pipe', "Elbow", 'Pipe 3"']
    quoted = b'id\tname\tsize\n1\t"Big\npipe"\t5\n2\tElbow\t6\n'
    assert read_bytes(quoted, "in.tsv")["name"].to_pylist() == ["Big\npipe", "Elbow"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("remark", ["plain", "a, b", 'two\n"lines"\nmore'])
def test_odd_rows_deep_in_a_file_keep_their_place_and_line(monkeypatch, ending, remark):
    monkeypatch.setattr("samegrain.tables.formats.delimited.PIECE_BYTES", 40)
    rows = [["id", "remark"], *(["\ufeff" * (number % 7 == 3) + f"r{number}", remark] for number in range(600))]
    rows[400], rows[500] = ["short"], ["shorter"]
    line = spelled(rows[:400]).count("\n") + 1
    found, notes = read(spelled(rows, lineterminator=ending))
    assert found == [[*row, ""][:2] for row in rows]
    assert f"2 rows with too few values, the first in line {line:,}." in notes
    rows[400] = ["one", "too", "many"]
    with pytest.raises(InvalidInput, match=f"line {line:,} has 3 values"):
        read(spelled(rows, lineterminator=ending))
