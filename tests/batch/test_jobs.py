"""Job files: their three formats, their ids and their mistakes."""

import json
import tracemalloc
from datetime import date

import openpyxl
import pytest
from openpyxl.styles import Font
from PIL import Image

from saber_r2v.saber_core.batch.jobs import read_jobs
from saber_r2v.saber_core.errors import SaberError

BEACH = "Images/humanobj/environment/beach/1.png"


@pytest.fixture
def jobs(tmp_path):
    (tmp_path / BEACH).parent.mkdir(parents=True)
    for name, colour in (("a.png", "red"), ("b.png", "blue"), (BEACH, "yellow")):
        Image.new("RGB", (8, 8), colour).save(tmp_path / name)

    def read(text, name="jobs.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_jobs(tmp_path / name)

    return read


def test_csv_and_json_lines_ask_for_the_same(jobs):
    (from_csv,) = jobs("Prompt,Subjects,Background,Seed,Size,Frames\na\u00a0cat,a.png,b.png,0,64 x 32,5").jobs
    line = {"prompt": "a cat", "references": ["a.png"], "scenes": "b.png", "seed": 0, "width": 64, "height": 32}
    (from_json,) = jobs(json.dumps({**line, "length": 5}), "jobs.jsonl").jobs
    assert (from_csv.id, from_csv.request()) == (from_json.id, from_json.request())
    assert from_csv.numbers == {"seed": 0, "width": 64, "height": 32, "length": 5}
    assert [(picture.path.name, picture.scene) for picture in from_csv.pictures] == [("a.png", False), ("b.png", True)]


def test_an_opens2v_file_keeps_its_ids_and_its_backgrounds_whole(jobs):
    entry = {"img_paths": ["a.png", BEACH, "b.png"], "prompt": "two", "synthesis_flag": "False", "class_label": ["Cup"]}
    (job,) = jobs(json.dumps({"humanobj_1": entry}, indent=4), "Open-Domain_Eval.json").jobs
    assert (job.id, job.prompt) == ("humanobj_1", "two")
    assert [picture.scene for picture in job.pictures] == [False, True, False]


@pytest.mark.parametrize("folder", ["multiface", "multihuman"])
def test_opens2vs_other_scenes_are_kept_whole_too(jobs, tmp_path, folder):
    (scenes := tmp_path / "Images" / folder / "scene").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(scenes / "1.png")
    entry = {"img_paths": [f"Images/{folder}/scene/1.png"], "prompt": "p"}
    assert jobs(json.dumps({"a": entry}), "eval.json").jobs[0].pictures[0].scene


def test_a_repeated_key_in_an_opens2v_file_is_not_lost_in_silence(jobs):
    entry = '"x": {"img_paths": ["a.png"], "prompt": "p"}'
    assert len(jobs(f"{{{entry}, {entry}}}", "eval.json").problems) == 2


def test_made_up_ids_follow_the_row_and_not_its_position(jobs):
    before = jobs("prompt,references\na cat,a.png\na cat,b.png\na cat,b.png\n").jobs
    after = jobs("prompt,references\n猫,a.png\na cat,a.png\na cat,b.png\na cat,b.png\n").jobs
    assert [job.id for job in after[1:]] == [job.id for job in before]
    assert len({job.id for job in after}) == 4


@pytest.mark.parametrize("job_id", ["../up", "/root", "a\\b", "C:x", "..", ".hidden", "NUL", "x" * 300])
def test_an_id_must_be_a_plain_file_name(jobs, job_id):
    file = jobs(f"id,prompt,references\n{job_id},p,a.png\n猫 1,p,a.png\n")
    assert [job.id for job in file.jobs] == ["猫 1"]
    assert "line 2: the id" in file.problems[0]


def test_ids_that_differ_only_in_case_are_both_refused(jobs):
    file = jobs("id,prompt,references\nCat,p,a.png\ndog,p,a.png\ncat,q,b.png\n")
    assert [job.id for job in file.jobs] == ["dog"]
    assert [problem.split(":")[0] for problem in file.problems] == ["jobs.csv, line 2", "jobs.csv, line 4"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",a.png,,", "the prompt is empty"),
        ("p,,,", "there is no picture"),
        ("p,a.png;gone.png,,", "gone.png"),
        ("p,jobs.csv,,", "is not a picture"),
        ("p,Images,,", "cannot open"),
        ("p,a.png,480p,", "like 832x480"),
        ("p,a.png,64x32,32", "says otherwise"),
    ],
)
def test_a_bad_row_is_named_and_costs_no_other(jobs, row, cause):
    file = jobs(f"prompt,references,size,width\n{row}\np,b.png,,\n")
    (problem,) = file.problems
    assert problem.startswith("jobs.csv, line 2: ") and cause in problem
    assert len(file.jobs) == 1


def test_a_misspelt_column_is_refused_and_a_foreign_one_listed(jobs):
    with pytest.raises(SaberError, match=r"'sceens'\. Rename it 'scenes'"):
        jobs("prompt,references,sceens\np,a.png,b.png\n")
    assert jobs("prompt,references,notes\np,a.png,good\n").ignored_columns == ["notes"]
    assert jobs("prompt,references,Weight\np,a.png,1\n").ignored_columns == ["Weight"]


def test_a_shot_list_with_scene_numbers_and_takes(jobs):
    file = jobs('Scene,Shot,Prompt,References,Seeds,Negative Prompt\n3,010,p,a.png,"1,2,3",\n3,020,q,b.png,4-5,blur\n')
    assert [job.id for job in file.jobs] == [*(f"3-010-seed{n}" for n in (1, 2, 3)), "3-020-seed4", "3-020-seed5"]
    assert [(job.shot, job.negative, len(job.pictures)) for job in file.jobs[2:4]] == [
        ("3-010", None, 1),
        ("3-020", "blur", 1),
    ]


@pytest.mark.parametrize("seeds", ["8-4", "1-100000", "1,234", "1.5", "x"])
def test_doubtful_seeds_are_refused(jobs, seeds):
    assert "seed is" in jobs(f'prompt,references,seeds\np,a.png,"{seeds}"\n').problems[0]


def test_a_row_gives_settings_marks_and_a_start_frame(jobs):
    text = "prompt,references,CFG,Sampler,strengths,points2,Box,start frame\n"
    text += 'p,a.png;b.png,"4,5",euler,"1,2","3,4","0,0,5,5",a.png'
    (job,) = jobs(text).jobs
    assert job.settings == {"cfg": 4.5, "sampler_name": "euler", "strengths": "1,2"} and job.start_frame.name == "a.png"
    assert [(picture.points, picture.box) for picture in job.pictures] == [("", "0,0,5,5"), ("3,4", "")]


def test_an_excel_file_reads_as_its_csv(jobs, tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Shots"],
        [],
        ["prompt", "references", "seed"],
        ["p", "a.png", 7],
        ["q", None, 8.0],
        ["r", "b.png", date(2027, 4, 8)],
    ):
        book.active.append(row)
    book.active.merge_cells("B4:B5")
    book.save(tmp_path / "jobs.xlsx")
    file, plain = read_jobs(tmp_path / "jobs.xlsx"), jobs("prompt,references,seed\np,a.png,7\nq,a.png,8")
    assert [job.request() for job in file.jobs] == [job.request() for job in plain.jobs]
    assert "row 6: seed is '2027-04-08" in file.problems[0] and "format the cell as text" in file.problems[0]


def test_a_row_needs_only_a_prompt_that_mentions_the_cast_beside_its_file(jobs, tmp_path):
    for name, alpha in (("robot/1.png", 200), ("robot/2.png", 200), ("kitchen/1.png", 255)):
        (tmp_path / "cast" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGBA", (8, 8), (255, 0, 0, alpha)).save(tmp_path / "cast" / name)
    (tmp_path / "cast/robot/description.txt").write_text("a blue robot")
    file = jobs(
        "prompt,references\n@robot in the @kitchen,\n@Robot holds a cup @0,a.png\n@robt,\n@robot and a cup @1,a.png"
    )
    assert [job.prompt for job in file.jobs] == [
        "a blue robot @0 @1 in the kitchen @2",
        "a blue robot @1 @2 holds a cup @0",
    ]
    assert [(picture.scene, picture.prepared) for picture in file.jobs[0].pictures] == [
        (False, True),
        (False, True),
        (True, True),
    ]
    unknown, empty = file.problems
    assert "line 4: there is no character named @robt" in unknown and "line 5: the prompt mentions @1" in empty


def test_a_batchs_name_cannot_be_another_rows(jobs):
    file = jobs("id,prompt,references,batch_size\na,p,a.png,2\na-batch2,q,a.png,\n")
    assert not file.jobs and "line 2 and jobs.csv, line 3" in file.problems[0]


@pytest.mark.parametrize(("typed", "seeds"), [("1,0", [1, 0]), ("42.0", [42]), ("", [1, 2, 3])])
def test_typed_seeds_win_over_a_count_of_takes(jobs, typed, seeds):
    assert [job.seed for job in jobs(f'prompt,references,seeds,takes\np,a.png,"{typed}",3').jobs] == seeds


def test_seeds_in_a_row_go_through_every_choice(jobs):
    file = jobs('prompt,description,references,takes\n"{a|b} {c|d} \\{e|f\\} {g}",ignored,a.png,4')
    assert [job.prompt for job in file.jobs] == [f"{pair} {{e|f}} {{g}}" for pair in ("a c", "b c", "a d", "b d")]
    assert file.ignored_columns == ["description"]


def test_a_producers_sheet_costs_what_its_data_does(jobs, tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["Shot", "Description", "References", "CFG"], *([shot, "p", "a.png", 4.5] for shot in (10, 20, 100))):
        sheet.append(row)
    for row in sheet["A2:D4"]:
        row[0].number_format, row[3].number_format = '"sh"000', "0"
    sheet.row_dimensions[3].hidden, sheet["A1048576"].font = True, Font(bold=True)
    book.save(tmp_path / "jobs.xlsx")
    tracemalloc.start()
    file, (_, peak) = read_jobs(tmp_path / "jobs.xlsx"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [(job.id, job.settings) for job in file.jobs] == [("sh010", {"cfg": 4.5}), ("sh100", {"cfg": 4.5})]
    assert file.hidden == ["sh020 (row 3)"] and peak < 20e6
