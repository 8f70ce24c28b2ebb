"""Reading the points and the box."""

import pytest

from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.references.hints import MAX_MARKS, Hints, Point, parse_hints


def test_points_and_box_are_read_with_loose_spacing():
    hints = parse_hints(" 10,20 ;\r\n! 30.5, 40;\n200,100;", " 0, 5,200 ,100\n", 200, 100)
    assert hints == Hints((Point(0.05, 0.2), Point(0.1525, 0.4, False), Point(1, 1)), ((0, 0.05, 1, 1),), True)


def test_only_blank_hints_are_false():
    assert not parse_hints(" ;\n", " ", 200, 100)
    assert parse_hints("!1,1", "", 200, 100)
    assert parse_hints("", "0,0,1,1", 200, 100)


@pytest.mark.parametrize("text", ["10", "10 20", "1,2,3,4", "x,y", "!!1,2", "nan,1", "1,inf", "-1,5", "201,5", "5,101"])
def test_a_bad_point_is_refused_with_the_right_form(text):
    with pytest.raises(SaberError, match=r"^points: .*x,y; x,y; !x,y"):
        parse_hints(f"1,1; {text}", "", 200, 100)


@pytest.mark.parametrize("text", ["1,2,3", "0,0,nan,5", "0,0,201,50", "0,0,50,101", "50,0,10,50", "0,9,10,9"])
def test_a_bad_box_is_refused_with_the_right_form(text):
    with pytest.raises(SaberError, match=r"^box: .*x0,y0,x1,y1"):
        parse_hints("", text, 200, 100)


def test_too_many_points_are_refused():
    with pytest.raises(SaberError, match=f"limit is {MAX_MARKS}"):
        parse_hints("1,1;" * (MAX_MARKS + 1), "", 200, 100)


@pytest.mark.parametrize(
    ("points", "box"),
    [
        ('{"positive":[{"x":1,"y":2}],"negative":[{"x":3,"y":4}]}', '[{"startX":9,"startY":8,"endX":5,"endY":6},{}]'),
        ("1,2; !3,4 #0123abcd", '[{"x1":5,"y1":6,"x2":9,"y2":8}]'),
        ('[{"x":1,"y":2,"label":1},{"x":3,"y":4,"label":0}]', '{"x":5,"y":6,"width":4,"height":2}'),
    ],
)
def test_what_other_editors_write(points, box):
    assert parse_hints(points, box, 20, 10) == parse_hints("1,2; !3,4", "5,6,9,8", 20, 10)


def test_fractions_are_not_taken_for_the_top_left_pixel():
    with pytest.raises(SaberError, match="Turn off normalize"):
        parse_hints('[{"x": 0.5, "y": 0.25}]', "", 200, 100)
