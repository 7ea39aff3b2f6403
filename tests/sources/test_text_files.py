"""Files as people save them give the result of the clean file, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics.sources.formats import delimited, text

HEADER = "id,country,label,score\n"
BODY = "1,Österreich,1,0.9\n2,NA,0,0.65\n3,New Zealand,0,0.125\n4,NA,1,0.4\n"
CLEAN = HEADER + BODY
COUNTRIES, LABELS, SCORES = ["Österreich", "NA", "New Zealand", "NA"], [1, 0, 0, 1], [0.9, 0.65, 0.125, 0.4]
RECORDS = [{"country": c, "label": y, "score": p} for c, y, p in zip(COUNTRIES, LABELS, SCORES, strict=True)]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def template(**settings):
    return sm.GroupBy(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), **settings))


def read(path, **settings):
    return sm.evaluate(path, template(**settings), y_true="label", y_pred="score", by="country")


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "decimal commas between tabs": SEMICOLONS.replace(";", "\t"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "bom": "\ufeff" + CLEAN,
    **{code: CLEAN.encode(code) for code in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "split accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title rows": 'Results, "final\nlabel\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n   \n,,,\n , , , \n2") + "\n\n",
    "only bare separators": CLEAN + ",,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces before quotes": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "header case": HEADER.upper() + BODY,
    "separator after each row": HEADER + BODY.replace("\n", ",\n"),
    "separator after the header": HEADER.replace("\n", ",\n") + BODY,
    "joined files": CLEAN.replace("\n3", "\n\ufeff" + HEADER + "3"),
    "booleans": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "1.0 for 1": CLEAN.replace("h,1,", "h,1.0,").replace("d,0,", "d,0.000000e+00,"),
    "line break in another column": CLEAN.replace("\n2,", '\n"a\n""b"",\n",'),
    "inch mark in another column": CLEAN.replace("\n2,", '\n5" disk,'),
    "json": JSONL,
    "json gzipped": gzip.compress(JSONL.encode()),
    "json utf-16": JSONL.encode("utf-16"),
    "json blank lines": JSONL.replace("\n", "\r\n \r\n"),
    "json mixed types": JSONL.replace(": 1,", ": true,", 1).replace(": 0,", ': "0",', 1).replace("0.4", '"0.4"'),
    "json array": json.dumps(RECORDS),
    "json array, indented, in utf-16": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
    "json array with a mark, gzipped": gzip.compress(json.dumps(RECORDS).encode("utf-8-sig")),
    "utf-32 with no mark": CLEAN.encode("utf-32-be"),
    "end-of-file mark": CLEAN + "\x1a",
    "json key case": JSONL.replace("label", "Label", 2),
}


@pytest.mark.parametrize("blocks", [100, text.BLOCK_BYTES])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_same_result_as_the_clean_file(write, monkeypatch, content, blocks):
    monkeypatch.setattr(text, "BLOCK_BYTES", blocks)
    assert read(write(content)) == template().update(LABELS, SCORES, by=COUNTRIES)


REFUSED = [
    (CLEAN.replace("0.65", "#DIV/0!"), r"line 3, column 'score' is '#DIV/0!', which is not a number"),
    (CLEAN.replace("0.65", ""), r"line 3, column 'score' .*nan_policy"),
    (CLEAN.replace("0.65", "6.5"), r"line 3, column 'score' .*from_logits"),
    (CLEAN.replace("NA,0", "NA,NA"), r"line 3, column 'label' .*nan_policy"),
    (CLEAN.replace("NA,0", "NA,no"), r"line 3, column 'label' is 'no'.*classes="),
    (CLEAN + "5,,,\n", r"line 6, column"),
    (
        "Title\n\n" + CLEAN.replace("\n2,", '\n\n"a\nb",').replace("0.4", "x"),
        r"line 9, column 'score' is 'x'",
    ),
    (CLEAN.replace("0.65", "0,65"), r"line 3 has 5 fields, but the header has 4"),
    (CLEAN + "5,NA", r"line 6 has 2 fields"),
    (CLEAN + "Total,,2,2.075\n", r"line 6"),
    (CLEAN + "Total,all,1,0.5\n", r"line 6 looks like a row of totals"),
    (CLEAN.replace("0.65", '"0.65'), r"line 3 opens a quote"),
    (CLEAN.replace("\n2", '\n"2').replace("\n4", '\n"4'), r"line 3 opens a quote"),
    (SEMICOLONS.replace("0,65", "0.65"), r"one decimal mark"),
    (SEMICOLONS.replace("0,65", "1.000,5"), r"line 3, column 'score' .*thousands separators"),
    (HEADER + '1,US,1,"1,000"\n', r"line 2, column 'score' .*decimals or thousands"),
    (CLEAN.replace("score", "p"), r"no column 'score'. Its columns are 'id', 'country', 'label', 'p'"),
    (CLEAN.replace("id", "score"), r"2 columns named 'score'"),
    (CLEAN.encode() + "5,Österreich,1,1\n".encode("cp1252"), r"line 6 .*UTF-8"),
    (CLEAN.encode("cp1252"), r'line 2 .*UTF-8.*likeliest is encoding="cp1252"'),
    (CLEAN.replace("Österreich", "Россия").encode("cp1251"), r"line 2 has the byte 0xd0"),
    (CLEAN.replace("id", "номер").replace("Ö", "O").encode("utf-16-le"), r"UTF-16 or UTF-32 with no mark"),
    (CLEAN.replace(",", " "), r"spaces between its fields"),
    ("EU B-ORG B-ORG\n, O O\nsaid O O\n\nIt O B-PER\n", r"CoNLL format"),
    (json.dumps({"model": "a", "rows": RECORDS}), r"one JSON object, which holds a list of records under 'rows'"),
    (json.dumps({"rows": RECORDS}, indent=2), r"list of records under 'rows'. Save that list by itself"),
    (json.dumps(RECORDS) * 2, r"follows its end"),
    (json.dumps(RECORDS).replace("}, {", "} {"), r"at record 1, a comma"),
    (gzip.compress(CLEAN.encode())[:-12], r"damaged or cut short"),
    (CLEAN.encode("utf-16")[:-1], r"damaged or cut short"),
    (b"PAR1 and no more", r"damaged or cut short"),
    (b"PK\x03\x04\x14\x00", r"Excel workbook"),
    (b"\x00\x00\x01\x02\x00\x00", r"not text"),
    ("", r"is empty"),
    (JSONL[:-5], r"line 4 is not JSON"),
    (JSONL + "3\n", r"line 5 is not a JSON object"),
    (json.dumps(RECORDS)[:-1], r"not one whole JSON array"),
    (json.dumps([*RECORDS, 3]), r"record 5 is 3, but must be an object"),
    (json.dumps(RECORDS).replace("0.65", "6.5"), r"record 2, column 'score' .*from_logits"),
    (json.dumps(RECORDS[0], indent=2), r"line 1 .*one whole object on each line"),
    (JSONL.replace("0.9", '{"p": 0.9}'), r"line 1, column 'score' .*as in 'score.p'"),
    (bz2.compress(CLEAN.encode()), r"compressed with bzip2"),
    (JSONL.replace(', "score": 0.65', ""), r"line 2, column 'score' .*nan_policy"),
    (JSONL.replace("0.65", "[0.65]"), r"line 2, column 'score' is \[0.65\]"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusal_names_file_line_column_and_cause(write, content, message):
    with pytest.raises(sm.InputError, match=rf"rows\.csv.*{message}"):
        read(write(content))


def test_what_is_skipped_is_counted(write, caplog):
    path = write("Title\n" + CLEAN + ",,,\n\n" + CLEAN)
    assert read(path).count == 8
    assert [message.removeprefix(f"{path}: ") for message in caplog.messages] == [
        "skipped 1 title line.",
        "skipped 2 empty rows.",
        "skipped 1 repeated header.",
    ]


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("cp1251", "кот"),
        ("cp1252", "é"),
        ("shift_jis", "表ソ"),
        ("gb18030", "猫"),
        ("iso2022_jp", "猫"),
        ("cp500", "é"),
        ("utf-16", "😀"),
    ],
)
def test_a_named_encoding(write, small_blocks, caplog, encoding, label):
    path = write(("y,p\n" + f"a,a\n{label},a\n" * 40).encode(encoding))
    result = sm.evaluate(path, sm.ConfusionMatrix(), y_true="y", y_pred="p", encoding=encoding)
    assert result == sm.ConfusionMatrix().update(["a", label] * 40, ["a"] * 80)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("klingon", "no encoding 'klingon'"), ("base64", "no encoding"), ("ascii", "line 2 has the byte 0xc3")],
)
def test_an_encoding_that_does_not_fit(write, encoding, message):
    with pytest.raises(sm.InputError, match=message):
        sm.evaluate(write(CLEAN), sm.Mean(), y_true="score", encoding=encoding)


@pytest.mark.parametrize(("label", "encoding"), [("≤50K", "utf-8"), ("✓", "utf-8"), ("é", "utf-16")])
def test_the_first_accent_may_lie_late_and_on_a_seam(write, small_blocks, label, encoding):
    for length in range(114, 124):
        path = write(f"x,y\n1,{'a' * length}\n1,{label}".encode(encoding))
        assert set(sm.evaluate(path, sm.GroupBy(sm.Mean()), y_true="x", by="y").keys()) == {"a" * length, label}


@pytest.mark.parametrize("row", ["1,US,1,0.5\n", '"",US,1,0.5\n', '"1",US,1,0.5\n'])
@pytest.mark.parametrize("rows", [50, 500])
def test_a_quote_left_open_in_a_large_file_is_not_parsed_again_and_again(write, small_blocks, monkeypatch, row, rows):
    parsed, parse = [], delimited._Layout.parse_any
    monkeypatch.setattr(delimited, "LONGEST_ROW", 2000)
    monkeypatch.setattr(delimited._Layout, "parse_any", lambda *args: parsed.append(len(args[1])) or parse(*args))
    with pytest.raises(sm.InputError, match="line 3 opens a quote"):
        read(write(HEADER + row + '2,"US,1,0.5\n' + row * rows))
    assert max(parsed) <= text.BLOCK_BYTES


def test_missing_values_are_omitted_and_counted(write):
    result = read(write(CLEAN + "5,US,,0.5\n6,US,1,NA\n7,US,N/A,0.5\n8,,,\n"), nan_policy="omit")
    assert (result.count, result.omitted) == (4, 4)


@pytest.mark.parametrize("content", [HEADER, HEADER.rstrip(), HEADER + "\n"])
def test_a_header_alone_is_an_empty_shard(write, content):
    assert read(write(content)) == template()


def test_lines_are_counted_across_blocks(write, small_blocks):
    rows = '1,US,1,0.5\n\n"two\nlines",US,1,0.5\n' * 50
    with pytest.raises(sm.InputError, match="line 202, column 'score'"):
        read(write(HEADER + rows + "1,US,1,7\n"))


@pytest.mark.parametrize("gap", ["", '""', " "])
def test_an_empty_line_in_a_single_column_is_a_missing_value(write, gap):
    path = write(f"loss\n0,5\n{gap}\n1,5\n\n\n")
    with pytest.raises(sm.InputError, match=r"line 3, column 'loss' .*nan_policy"):
        sm.evaluate(path, sm.Mean(), y_true="loss")
    mean = sm.evaluate(path, sm.Mean(nan_policy="omit"), y_true="loss")
    assert (mean.count, mean.omitted, mean.mean()) == (2, 1, 1.0)


@given(
    rows=st.lists(st.tuples(*[st.text('a,;" \n', max_size=6)] * 3), min_size=1, max_size=30),
    blocks=st.integers(20, 200),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_quoting_survives_any_block_size(tmp_path, monkeypatch, rows, blocks, quoting):
    monkeypatch.setattr(text, "BLOCK_BYTES", blocks)
    rows = [(before, f"<{label}>", "a", after) for before, label, after in rows]
    content = io.StringIO()
    csv.writer(content, quoting=quoting).writerows([("x", "y", "p", "z"), *rows])
    (tmp_path / "any.csv").write_text(content.getvalue(), newline="")
    labels = [row[1] for row in rows]
    result = sm.evaluate(tmp_path / "any.csv", sm.ConfusionMatrix(), y_true="y", y_pred="p", exact_labels=True)
    assert result == sm.ConfusionMatrix().update(labels, ["a"] * len(labels))
