"""Reading the points and the box."""

import subprocess
import sys

import pytest

from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.references.sam.hints import MAX_POINTS, Hints, parse_hints


def test_points_and_box_are_read_with_loose_spacing():
    hints = parse_hints(" 10,20 ;\r\n! 30.5, 40;\n200,100;", " 0, 5,200 ,100\n", 200, 100)
    assert hints == Hints(((10, 20), (30.5, 40), (200, 100)), (1, 0, 1), (0, 5, 200, 100))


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
    with pytest.raises(SaberError, match=f"limit is {MAX_POINTS}"):
        parse_hints("1,1;" * (MAX_POINTS + 1), "", 200, 100)


def test_reading_hints_imports_nothing_heavy():
    code = "import sys, saber_core.references.sam.hints; print({'segment_anything', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PACK).strip() == b"set()"
