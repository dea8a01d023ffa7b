"""Recorded text stays text in every format."""

import csv
import io
import json
import re
from datetime import timedelta

import pytest
from markdown_it import MarkdownIt

from loop_ledger.commands.cli.views.tables import render
from loop_ledger.queries.sql.confinement import Answer, Column
from tests.queries.support import MARKUP, STEERING, rows


def shown(form, *batches, kind="VARCHAR", name="text"):
    answer = Answer([Column(name, kind)], iter([[(value,) for value in b] for b in batches]))
    return b"".join(render(answer, form)).decode()


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_no_format_can_steer_a_terminal(form):
    text = shown(form, [STEERING, [STEERING], {STEERING: 1}], name=STEERING)
    assert text.replace("\n", "").isprintable()


def test_json_is_one_array_that_loses_nothing():
    assert json.loads(shown("json", [STEERING], [MARKUP], [])) == [
        {"text": STEERING},
        {"text": MARKUP},
    ]
    assert json.loads(shown("json", [])) == []


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "  =1", "\n=1", "\uff1d1"]
)
def test_csv_holds_no_formula(text):
    assert list(csv.reader(io.StringIO(shown("csv", [text], name=text)))) == [["'" + text]] * 2


def test_csv_leaves_numbers_and_plain_text_alone():
    values = [-1.5, 'a,"b"\nc', "a=1", "👩‍💻"]
    assert list(csv.reader(io.StringIO(shown("csv", values))))[1:] == [[str(v)] for v in values]


@pytest.mark.parametrize(
    "text",
    [MARKUP, "_a_ __b__ snake_case ~~c~~", "&lt; \\| ![i](x)", "@team #12 www.a.invalid :tada:"],
)
def test_markdown_renders_as_the_text_itself(text):
    tokens = (
        MarkdownIt().enable(["table", "strikethrough"]).parse(shown("markdown", [text], name=text))
    )
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [[part.type for part in cell] for cell in cells] == [["text"]] * 2
    assert cells[1][0].content.replace("\u2060", "") == text
    assert not any(
        link in cells[1][0].content for link in ("@team", "#12", "www.", "://", ":tada:")
    )


def test_a_table_lines_up_wide_characters_and_numbers():
    answer = Answer(
        [Column("name", "VARCHAR"), Column("n", "BIGINT")], iter([[("漢字漢", 1), (None, 100)]])
    )
    assert b"".join(render(answer, "table")).decode().splitlines() == [
        "name      n",
        "------  ---",
        "漢字漢    1",
        "        100",
    ]
    assert shown("table", []).endswith("(no rows)\n")


def test_every_type_has_a_json_form(project, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    sql = """SELECT TIMESTAMPTZ '2026-01-15 10:30:00+01' AS t, DATE '2026-01-15' AS d, 1.50 AS n,
        'nan'::DOUBLE AS nan, INTERVAL 2 MINUTE AS i, 'a'::BLOB AS b, MAP {true: [1]} AS m,
        '{ "a": 1 }'::JSON AS j, 'NaN'::JSON AS loose, 1 AS x, 2 AS x, 3 AS x_2"""
    assert (
        project.run("sql", sql, "--format", "json").json
        == rows(sql)
        == [
            {"t": "2026-01-15T09:30:00.000000Z", "d": "2026-01-15", "n": 1.5, "nan": None, "i": 120}
            | {
                "b": "61",
                "m": {"true": [1]},
                "j": {"a": 1},
                "loose": "NaN",
                "x": 1,
                "x_3": 2,
                "x_2": 3,
            }
        ]
    )


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("table", "-3:00:00  1766643804123  0.3"),
        ("csv", "-10800.0,1766643804123.0,0.30000000000000004"),
    ],
)
def test_intervals_and_large_numbers_read_truly(form, expected):
    columns = [Column("i", "INTERVAL"), Column("ms", "DOUBLE"), Column("sum", "DOUBLE")]
    answer = Answer(columns, iter([[(timedelta(hours=-3), 1766643804123.0, 0.1 + 0.2)]]))
    assert b"".join(render(answer, form)).decode().splitlines()[-1] == expected


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_only_an_instant_is_marked_as_utc(project, form):
    moment = "TIMESTAMPTZ '2026-01-01 00:00:00Z'"
    query = f"SELECT {moment} AS instant, {moment} AT TIME ZONE 'Asia/Tokyo' AS local"
    shown = project.run("sql", query, "--format", form).out
    assert re.findall(r"T(\d\d):[\d:.]+(Z?)", shown) == [("00", "Z"), ("09", "")]
