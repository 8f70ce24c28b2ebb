"""Text files and tables, as editors and spreadsheets save them."""

import pytest

from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.files import atomic, content_hash, read_text
from saber_r2v.saber_core.tables import Columns, read_rows, resolve_path

COLUMNS = Columns({"video": ("file name",), "caption": ("text",)}, {"seed": (), "pictures": ("ref",)}, ("pictures",))
CLEAN = 'video,caption,seed\nclips/a.mp4,"a café, at night",42\nb.mp4,a dog,7\n'


@pytest.fixture
def rows(tmp_path):
    def read(text, name="index.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_rows(tmp_path / name, COLUMNS)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("clips/", "clips\\"),
        "sep=;\nvideo;caption;seed\nclips/a.mp4;a café, at night;42,0\nb.mp4;a dog;7,00\n",
        " File_Name \tTEXT\tSeed\nclips/a.mp4\ta café, at night\t42.0\n b.mp4 \t a dog \t7\n",
        'video, caption, seed\nclips/a.mp4, "a café, at night", 42\nb.mp4, a dog, 7',
        "My clips,,,\nexported today,,,\n,,,\n" + CLEAN.replace("\n", ",\n,,,\n\n"),
        ',video,caption,seed\n0,clips/a.mp4,"a café, at night",42\n1,b.mp4,a dog,7\n',
        CLEAN.replace("b.mp4", "video,caption,seed\nb.mp4"),
        '{"video": "clips/a.mp4", "caption": "a café, at night", "seed": 42.0}\r\n\r\n'
        '{"Text": "a dog", "file_name": "b.mp4", "seed": "7", "other": {"x": 1}}',
    ],
)
def test_every_way_of_saving_reads_the_same(rows, tmp_path, text):
    assert [
        (resolve_path(row.table, row.text("video")), row.text("caption"), row.integer("seed")) for row in rows(text)
    ] == [
        (tmp_path / "clips" / "a.mp4", "a café, at night", 42),
        (tmp_path / "b.mp4", "a dog", 7),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "video,caption\na.mp4,a cat, on grass\nb.mp4,a dog\n",
        "video,caption,notes\na.mp4,a cat,on grass,\nb.mp4,a dog,\n",
        "video,caption,notes\na.mp4,a cat, on grass\nb.mp4,a dog\n",
        "video, caption\na.mp4, a cat, on grass\nb.mp4, a dog\n",
    ],
)
def test_an_unquoted_comma_fails_its_own_row_only(rows, text):
    shifted, sound = rows(text)
    with pytest.raises(SaberError, match=r"line 2: a ',' inside a cell"):
        shifted.text("caption")
    assert sound.text("caption") == "a dog"


def test_a_split_is_caught_in_a_file_of_one_row(rows):
    with pytest.raises(SaberError, match="inside a cell"):
        rows("video,caption,notes\na.mp4,cat,grass,\n")[0].text("caption")


def test_line_numbers_count_titles_blank_lines_and_line_breaks_in_cells(rows):
    found = rows('Title\n\nvideo,caption\na.mp4,"two\nlines"\n\nb.mp4,one\n')
    assert [row.where for row in found] == ["index.csv, line 4", "index.csv, line 7"]


def test_an_unclosed_quote_does_not_swallow_the_next_rows(rows):
    with pytest.raises(SaberError, match="line 2: a double quote is not closed"):
        rows('video,caption\na.mp4,"a cat\nb.mp4,"a dog"\n')


def test_a_missing_header_names_the_columns(rows):
    with pytest.raises(SaberError, match="video or file name, caption or text"):
        rows("a.mp4,a cat\n")


@pytest.mark.parametrize("seed", ["1.000", "1,234", "1.23457E+14", "4.5", "NaN"])
def test_a_rounded_or_ambiguous_number_is_refused(rows, seed):
    (row,) = rows(f'video,caption,seed\na.mp4,cat,"{seed}"\n')
    with pytest.raises(SaberError, match=r"line 2: seed is .* plain digits"):
        row.integer("seed")


def test_a_large_seed_keeps_every_digit(rows):
    assert rows(f"video,caption,seed\na.mp4,cat,{2**64 - 1}.0\n")[0].integer("seed") == 2**64 - 1


def test_a_column_of_the_very_name_wins_over_an_alias(rows):
    (row,) = rows("video,text,caption\na.mp4,dog,cat\n")
    assert (row.text("caption"), row.ignored) == ("cat", ["text"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("video,caption\na.mp4,cat\n\nseed,video,caption\n1,b.mp4,dog", "line 4 is a second header"),
        ("a.mp4,cat\nvideo,caption\nb.mp4,dog", "does not begin with a header"),
        ("video,caption,,seed\na.mp4,cat,b.mp4,1", "column 3 holds 'b.mp4', but has no heading"),
        ('video,caption\na.mp4,"a robot\nb.mp4,a cat\nc.mp4,a tv of 32"', "line 2: a double quote"),
        ('{"video": "a.mp4", "caption": "a cat \\ud83e"}', "line 1: caption holds half of an emoji"),
    ],
)
def test_nothing_is_dropped_in_silence(rows, text, cause):
    with pytest.raises(SaberError, match=cause):
        [row.text("caption") for row in rows(text)]


def test_nan_is_an_empty_cell_and_a_json_lists_names_stay_whole(rows, tmp_path):
    (row,) = rows('{"video": 1.0, "caption": NaN, "pictures": ["a.png, b.png"]}')
    assert (row.text("video"), row.text("caption"), row.paths("pictures")) == ("1", "", [tmp_path / "a.png, b.png"])


@pytest.mark.parametrize(
    "text",
    [
        'video,caption,pictures\nv,c,"a, b.png; c.jpeg;"',
        'video,caption,pictures\nv,c,"a, b.png, c.jpeg"',
        'video,caption,pictures\nv,c,"""a, b.png""\n""c.jpeg"""',
        'video,caption,Ref 1,Ref 2,Ref 3\nv,c,"a, b.png",,c.jpeg',
        '{"pictures": ["a, b.png", "c.jpeg"]}',
    ],
)
def test_lists_of_files(rows, tmp_path, text):
    assert rows(text)[0].paths("pictures") == [tmp_path / "a, b.png", tmp_path / "c.jpeg"]


def test_a_broken_json_line_fails_alone(rows):
    *broken, sound = rows('{"caption": "a",}\n[1]\n{"caption": {"en": "a"}}\n{"caption": "a\u2028b"}', "index.jsonl")
    for number, row in enumerate(broken, 1):
        with pytest.raises(SaberError, match=f"line {number}"):
            row.text("caption")
    assert sound.text("caption") == "a\u2028b"


@pytest.mark.parametrize(("text", "encoding"), [("café", "cp1252"), ("cat", "utf-16"), ("cat", "utf-16-le")])
def test_other_encodings_are_refused_by_name(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_text(text, encoding=encoding)
    with pytest.raises(SaberError, match=r"a\.txt is not UTF-8"):
        read_text(tmp_path / "a.txt")


def test_an_atomic_write_is_whole_or_absent(tmp_path):
    path = tmp_path / "a.txt"
    with atomic(path) as draft:
        draft.write_text("one")
        assert not path.exists() and draft.name.startswith(".") and draft.suffix == ".txt"
    first = content_hash(path)
    with pytest.raises(KeyboardInterrupt), atomic(path) as draft:
        draft.write_text("t")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "one"
    with atomic(path) as draft:
        draft.write_text("two")
    assert content_hash(path) != first
