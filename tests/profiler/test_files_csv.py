import csv
import io
import random
import re

import pandas as pd
import pytest

from kernelbook.profiler import _file_csv
from kernelbook.profiler._data import COLUMNS, ProfileData
from kernelbook.profiler._files import load, save
from tests.profiler.samples import AWKWARD, event, named, random_profile, version_1

NUMBERS = [COLUMNS.index(name) for name in ("start_us", "duration_us", "bytes", "grid", "line")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "profile.csv"


def rows_of(data, path):
    with save(data, path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def rewrite(path, rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    path.write_bytes(text.getvalue().encode(encoding, "replace"))
    return path


def test_it_is_a_plain_table(path):
    data = version_1()
    table = pd.read_csv(save(data, path))
    assert tuple(table.columns[:12]) == COLUMNS
    for column in ("kind", "stream", "rank", "start_us", "bytes", "cell", "line"):
        assert table[column].tolist() == [getattr(each, column) for each in data.events]
    durations = [each.duration_us for each in data.events]
    assert table["duration_us"].tolist() == pytest.approx(durations, rel=1e-15)
    assert table["name"].tolist()[1:] == [each.name for each in data.events[1:]]
    assert table["grid"][3] == "1024x768"


@pytest.mark.parametrize("events", [0, 1, 3])
def test_a_large_record_adds_no_rows_and_fits_into_cells(path, events):
    data = named(["🚀" * 40_000] * events)
    data.sources = {"In[1]": random.Random(0).randbytes(100_000).hex()}
    rows = rows_of(data, path)
    assert len(pd.read_csv(path)) == events
    assert max(len(cell.encode("utf-16-le")) // 2 for row in rows for cell in row) < 32_767
    assert load(rewrite(path, [row[::-1] for row in rows])) == data


def test_a_record_that_unpacks_too_far_is_refused_and_never_written(path, monkeypatch):
    data = ProfileData(sources={"In[1]": "#" * 100_000})
    save(data, path)
    monkeypatch.setattr(_file_csv, "_most_unpacked", lambda packed: 10 * len(packed))
    with pytest.raises(ValueError, match="its record is damaged"):
        load(path)
    assert load(save(data, path)) == data


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_whatever_the_separator(path, separator):
    text = save(named(AWKWARD), path).read_text("utf-8")
    for row in csv.reader(io.StringIO(text), delimiter=separator):
        assert not [cell for cell in row if cell.lstrip().startswith(tuple("=+-@＝"))]


def test_names_that_would_be_converted_get_an_apostrophe(path):
    risky = ["1-2", "007", "TRUE", "1024,768", "1e5", "May 5", "'quoted", "NA", ".5", "#N/A"]
    plain = ["blur", "march", "decode2", "<script>", "step 1", "/home/a.py", "größe"]
    names = [row[0] for row in rows_of(named(risky + plain), path)[1:]]
    assert names == [f"'{name}" for name in risky] + plain


NOTATIONS = [
    lambda number: f"{number:.15g}",
    lambda number: f"{number:.5E}",
    lambda number: f"{number:.2f}".replace(".", ","),
    lambda number: f"{number:.10G}".replace(".", ","),
    lambda number: f"{number:,.3f}",
    lambda number: f"{number:,.0f}".replace(",", "."),
    lambda number: f"{number:,.3f}".translate(str.maketrans(",.", ".,")),
    lambda number: f"{number:,.1f}".translate(str.maketrans(",.", "\xa0,")),
    lambda number: f"{number:,.1f}".replace(",", "'"),
]


@pytest.mark.parametrize("seed", range(60))
def test_it_survives_a_spreadsheet(path, seed):
    rng = random.Random(seed)
    data = random_profile(seed)
    headings, *rows = rows_of(data, path)
    for place in NUMBERS:
        notation = rng.choice(NOTATIONS)
        for row in rows:
            if row[place] and "x" not in row[place]:
                row[place] = notation(float(row[place]))
    if rng.random() < 0.5:
        rows = [[cell.removeprefix("'") for cell in row] for row in rows]
    rng.shuffle(rows)
    table = [[*headings, "remark"], *([*row, "slow?"] for row in rows)]
    order = rng.sample(range(len(table[0])), len(table[0]))
    table = [[row[place] for place in order] for row in table]
    table.insert(rng.randrange(len(table) + 1), rng.choice([[], [""] * len(order)]))
    table = [["Profile; of Tuesday, 5"]] * rng.randrange(2) + table + [["Total", "12"]]
    rewrite(
        path,
        table,
        rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
        delimiter=rng.choice(",;\t"),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        lineterminator=rng.choice(["\r\n", "\n"]),
    )
    assert load(path) == data


def test_it_survives_headings_in_words(path):
    headings = [heading.replace("_", " ").title() for heading in rows_of(ProfileData(), path)[0]]
    assert load(rewrite(path, [headings])) == ProfileData()


def test_it_survives_pandas(path):
    data = named(AWKWARD)
    pd.read_csv(save(data, path)).sort_values("name").to_csv(path, sep=";", decimal=",")
    assert load(path) == data


def test_it_survives_text_that_became_dates_and_numbers(path):
    data = named(["1-2", "007", "1024,768", "=1+1", "+x"])
    rows = rows_of(data, path)
    for row, converted in zip(rows[1:], ["02-Jan", "7", "1024768", "2", "#NAME?"], strict=True):
        row[0] = converted
    assert load(rewrite(path, rows)) == data


def test_it_survives_points_that_were_taken_for_thousands(path):
    data = ProfileData(9.0, [event("k", start=1234.5678)])
    rows = rows_of(data, path)
    rows[1][COLUMNS.index("start_us")] = "12.345.678"
    assert load(rewrite(path, rows)) == data


def test_it_survives_rows_that_were_kept_in_one_cell(path):
    data = named(["a,b", "c"])
    lines = save(data, path).read_text("utf-8").splitlines()
    assert load(rewrite(path, [[line] for line in lines], delimiter=";")) == data


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("name", "sharpen"), ("kind", "lunch"), ("duration_us", "1234.9"), ("duration_us", ""),
        ("duration_us", "nan"), ("start_us", "1e999"), ("bytes", "1"), ("grid", "2x2"),
    ],
)  # fmt: skip
def test_an_edited_cell_is_reported(path, column, value):
    rows = rows_of(version_1(), path)
    rows[2][COLUMNS.index(column)] = value
    with pytest.raises(ValueError, match=re.escape(f"line 4: {column} is {value!r}, but was")):
        load(rewrite(path, [["A title"], *rows]))


def test_rows_and_columns_that_were_added_or_deleted_are_reported(path):
    other = rows_of(named("wxyz"), path)
    rows = rows_of(named("abc"), path)
    for table, message in [
        (rows[:2] + rows[3:], "line 3: it ends here with 2 of 3 parts"),
        ([*rows, rows[1]], "line 5: this row is a copy"),
        ([*rows, other[4]], "line 5: .* from another profile"),
        ([*rows, rows[1][:12]], "line 5: .* was added"),
        ([row[1:] for row in rows], "line 1: it lacks the column name"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(rewrite(path, table))
