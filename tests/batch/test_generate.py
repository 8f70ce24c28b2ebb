"""The client and `saber generate`, against a real ComfyUI."""

import asyncio
import json
import os
import re
import shutil
import socket
import threading
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from saber_r2v.saber_core.batch import graphs
from saber_r2v.saber_core.batch.chains import UploadedReference
from saber_r2v.saber_core.batch.client import AsyncClient, Client, ServerLostError, upload_name
from saber_r2v.saber_core.batch.folder import VideoFolder
from saber_r2v.saber_core.batch.pool import ServerPool
from saber_r2v.saber_core.commands.cli import main
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.launch.paths import PACK
from support.server import frames_of

HEADER = "id,prompt,references,scenes,seed,size,length\n"


def small(name="demo", steps=2, **values):
    graph = graphs.fill(graphs.load_graph(name), width=32, height=32, length=1, **values)
    for node in graph.values():
        if "steps" in node["inputs"]:
            node["inputs"]["steps"] = steps
    return graph


def robot(steps, seed=0):
    return small(steps=steps, references=[UploadedReference("saber_robot_front.png")], seed=seed)


def lengthy():
    """A run that takes minutes unless it is stopped."""
    return graphs.fill(robot(steps=1000), width=128, height=128, length=9)


def with_lora(workflow, name):
    sampler = next(node["inputs"] for node in workflow.values() if node["class_type"] == "SaberSampler")
    inputs = {"model": sampler["model"], "lora_name": name, "strength_model": 1.0}
    sampler["model"] = ["lora", 0]
    return workflow | {"lora": {"class_type": "LoraLoaderModelOnly", "inputs": inputs}}


def call(server, route, body=None):
    with urlopen(Request(f"{server.url}/{route}", None if body is None else json.dumps(body).encode())) as reply:
        return json.loads(reply.read() or "null")


def draw(path, colour):
    path.parent.mkdir(exist_ok=True)
    picture = Image.new("RGBA", (40, 60))
    ImageDraw.Draw(picture).ellipse((8, 8, 32, 52), colour)
    picture.save(path)


@pytest.fixture
def generate(server, tmp_path):
    draw(tmp_path / "red" / "toy.png", "red")
    draw(tmp_path / "blue" / "toy.png", "blue")
    Image.new("RGB", (64, 32), "green").save(tmp_path / "field.jpg")

    def run(*rows, workflow=None, servers=(server.url,), flags=(), header=HEADER):
        (tmp_path / "jobs.csv").write_text(header + "\n".join(rows))
        (tmp_path / "workflow.json").write_text(json.dumps(workflow or small()))
        words = [tmp_path / "jobs.csv", "--workflow", tmp_path / "workflow.json", "--out", tmp_path / "out"]
        return main(["generate", *map(str, words), *flags, *(f"--server={url}" for url in servers)])

    return run


@asynccontextmanager
async def cable(server, port=0, heard=None):
    """A second address for the server, with a function that cuts its connections and another that closes it."""
    writers = []

    async def pipe(reader, writer, copy=None):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
                if copy is not None:
                    copy += data
        writer.close()

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port)
        writers.extend([writer, far_writer])
        await asyncio.gather(pipe(reader, far_writer, heard), pipe(far_reader, writer))

    def cut():
        for writer in writers:
            writer.close()

    async with await asyncio.start_server(join, "127.0.0.1", port) as relay:
        yield f"127.0.0.1:{relay.sockets[0].getsockname()[1]}", cut, relay.close


def test_each_row_gets_its_own_pictures_and_size_and_a_bad_row_costs_no_other(generate, tmp_path, capsys):
    status = generate(
        "red,a toy,red/toy.png,,1,64x48,5",
        "word,a toy chasing a zeppelin,red/toy.png,,1,,",
        "both,a toy and a toy in the scene,blue/toy.png;red/toy.png,field.jpg,1,,",
        "odd,a toy,red/toy.png,,1,50x50,",
        "twin,a toy,red/toy.png,,1,64x48,5",
    )
    out, printed = tmp_path / "out", capsys.readouterr()
    assert status == 1 and "3 made, 2 failed" in printed.out
    assert re.search("line 3: .*: the demo cannot read", printed.err) and "zeppelin" in printed.err
    assert "line 5: width is 50" in printed.err
    assert sorted(path.name for path in out.iterdir()) == ["both.mp4", "records", "red.mp4", "takes.html", "twin.mp4"]
    assert frames_of(out / "red.mp4").shape == (5, 48, 64, 3)
    assert np.array_equal(frames_of(out / "red.mp4"), frames_of(out / "twin.mp4"))
    assert VideoFolder(out).record("red").cutouts == VideoFolder(out).record("twin").cutouts
    blue, red, field = (np.array(Image.open(out / "records" / n)) for n in VideoFolder(out).record("both").cutouts)
    assert [cutout[16, 16, :3].argmax() for cutout in (blue, red, field)] == [2, 0, 1]
    assert (field[..., 3] > 0).mean() == 0.5, "the scene is whole and as large as fits"


def test_a_rerun_makes_only_what_changed_and_loses_nothing(generate, server, tmp_path, capsys):
    out = tmp_path / "out"
    rows = {name: f"{name},a toy,red/toy.png,,{seed},," for seed, name in enumerate(["same", "prompt", "cut"])}
    rows["picture"] = "picture,a toy,blue/toy.png,,0,,"
    rows["unnamed"] = ",a robot,red/toy.png,,0,,"
    assert generate(*rows.values()) == 0
    first = {path.name: path.read_bytes() for path in out.glob("*.mp4")}

    rows["prompt"] = rows["prompt"].replace("a toy", "a cat")
    draw(tmp_path / "blue" / "toy.png", "yellow")
    (out / "cut.mp4").write_bytes(first["cut.mp4"][:500])
    (out / "mine.mp4").write_bytes(b"from elsewhere")
    # The server still has "cut" in its cache, but no longer its file.
    shutil.rmtree(server.base / "output" / "saber")
    changed = ["mine,a dog,red/toy.png,,0,,", *rows.values()]
    capsys.readouterr()
    assert generate(*changed) == 0
    assert "4 made, 2 already finished" in capsys.readouterr().out
    assert len(frames_of(out / "cut.mp4")) == 1
    kept = {path.read_bytes() for path in (out / "earlier").glob("*.mp4")}
    assert kept == {first["prompt.mp4"], first["picture.mp4"], first["cut.mp4"][:500], b"from elsewhere"}

    assert generate(*changed) == 0
    assert capsys.readouterr().out.startswith("6 already finished")
    assert generate(rows["same"], workflow=small(steps=3)) == 0
    assert "1 made" in capsys.readouterr().out


def test_changing_a_character_remakes_just_its_shots(generate, server, tmp_path, capsys):
    (tmp_path / "cast").mkdir()
    for name, colour in (("ann", "red"), ("bob", "blue")):
        draw(tmp_path / "cast" / name / "1.png", colour)
        (tmp_path / "cast" / name / "description.txt").write_text(f"a {colour} toy")
    rows = "ann,@ann moving up", "bob,@bob moving up", "both,@bob and @ann"

    def made(**options):
        assert generate(*rows, header="id,prompt\n", **options) == 0
        return sorted(re.findall(r"/(\w+)\.mp4", capsys.readouterr().out))

    assert made(flags=["--dry-run"]) == [] and made() == ["ann", "bob", "both"]
    (last,) = call(server, "history?max_items=1").values()
    assert any("Prompt: a blue toy and a red toy" in output.get("text", ()) for output in last["outputs"].values())
    draw(tmp_path / "cast/ann/1.png", "yellow")
    assert made() == ["ann", "both"]
    (tmp_path / "cast/bob/description.txt").write_text("a blue ball")
    assert made() == ["bob", "both"]
    assert made(workflow=small("demo_character")) == ["ann", "bob", "both"]


def test_jobs_go_to_the_servers_that_answer(generate, server, capsys):
    rows = [f"job{seed},a toy,red/toy.png,,{seed},," for seed in range(3)]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        assert generate(*rows, servers=[dead], flags=["--wait=0"]) == 1
        assert "3 not run" in capsys.readouterr().out
        assert generate(*rows, servers=[dead, server.url], flags=["--wait=0"]) == 0
    printed = capsys.readouterr()
    assert "3 made" in printed.out and printed.err.count("Cannot reach") == 1 and "secret" not in printed.err


def test_seeds_and_batch_size_give_a_video_each(generate, tmp_path, capsys):
    rows, header = (
        ['a,a toy,red/toy.png,"1,3-4",', "b,a toy,red/toy.png,1,2"],
        "id,prompt,references,seeds,batch_size\n",
    )
    assert generate(*rows, header=header) == generate(*rows, header=header) == 0
    videos = {path.stem: frames_of(path) for path in (tmp_path / "out").glob("*.mp4")}
    assert sorted(videos) == ["a-seed1", "a-seed3", "a-seed4", "b", "b-batch2"]
    assert {len(frames) for frames in videos.values()} == {1} and not np.array_equal(videos["b"], videos["b-batch2"])
    assert "5 already finished" in capsys.readouterr().out
    assert VideoFolder(tmp_path / "out").record("b").names["pictures"] == ["toy.png"]


def test_a_dry_run_checks_every_row_and_draws_its_cut_outs_without_sampling(generate, tmp_path, capsys):
    rows = ["<b>a toy,red/toy.png,", "a toy,blue/toy.png,warp", "a toy chasing a cat,red/toy.png,"]
    assert generate(*rows, header="prompt,references,speed\n", flags=["--dry-run"]) == 1
    printed, page = capsys.readouterr(), (tmp_path / "out/dry-run.html").read_text()
    assert (
        "1 new, 2 failed" in printed.out
        and "speed is 'warp'" in printed.err
        and re.search("line 4: .*the demo", printed.err)
    )
    assert "&lt;b&gt;a toy" in page and not list((tmp_path / "out").glob("*.mp4"))
    assert (tmp_path / "out" / re.search(r'<img src="(.*?)"', page)[1]).is_file()


def test_weights_replaced_under_their_name_make_the_videos_again(generate, server, tmp_path, capsys):
    lora = server.base / "models/loras/replaced.safetensors"
    workflow = with_lora(small(), lora.name)
    videos = []
    for shift in (0.0, 1.0):
        save_file({"diffusion_model.head.head.diff_b": torch.full([64], shift)}, lora)
        assert generate("a,a toy,red/toy.png,,1,,", workflow=workflow) == 0
        videos.append(frames_of(tmp_path / "out/a.mp4").astype(int))
    # With no earlier record to compare with, the server must still drop the file that it has loaded.
    shutil.rmtree(tmp_path / "out")
    save_file({"diffusion_model.head.head.diff_b": torch.zeros(64)}, lora)
    assert generate("a,a toy,red/toy.png,,1,,", workflow=workflow) == 0
    assert np.abs(frames_of(tmp_path / "out/a.mp4") - videos[0]).mean() < 2
    assert "weights have changed" in capsys.readouterr().err and np.abs(videos[0] - videos[1]).mean() > 10


def test_a_damaged_cut_out_is_made_again_and_the_video_is_not(generate, tmp_path):
    assert generate("a,a toy,red/toy.png,,1,,") == 0
    (cutout,), made = (tmp_path / "out/records").glob("*.png"), (tmp_path / "out/a.mp4").stat().st_mtime_ns
    whole = cutout.read_bytes()
    cutout.write_bytes(whole[:60])
    assert generate("a,a toy,red/toy.png,,1,,") == 0
    assert cutout.read_bytes() == whole and (tmp_path / "out/a.mp4").stat().st_mtime_ns == made


def test_a_second_command_on_the_same_folder_is_refused(generate, tmp_path, capsys):
    with VideoFolder(tmp_path / "out").held():
        assert generate("a,a toy,red/toy.png,,1,,") == 1
    assert "Another saber generate" in capsys.readouterr().err


@pytest.mark.parametrize(("version", "name"), [(1, "a-robot-70a2b62845"), (2, "a-seed2-batch2")])
def test_a_released_folder_counts_as_finished_for_the_workflow_that_made_it(generate, tmp_path, capsys, version, name):
    """The records are those that the releases wrote for these rows."""
    fixtures, robot = PACK / f"tests/format{version}", PACK / "samples/saber_robot_front.png"
    out, workflow = (
        shutil.copytree(fixtures / "videos", tmp_path / "out"),
        json.loads((fixtures / "workflows.json").read_text()),
    )
    row = f",a robot,{robot},1,32x32,1," if version == 1 else f"a,a robot,{robot},1-2,32x32,1,2"
    videos = {path.name: path.read_bytes() for path in out.glob("*.mp4")}
    for _ in range(2):
        assert (
            generate(row, workflow=workflow["demo"], header="id,prompt,references,seed,size,length,batch_size\n") == 0
        )
        assert capsys.readouterr().out.startswith(f"{len(videos)} already finished")
    assert {path.name: path.read_bytes() for path in out.glob("*.mp4")} == videos and f"{name}.mp4" in videos


def test_rounds_of_notes_render_nothing_twice(generate, server, tmp_path, capsys):
    out, header = tmp_path / "out", "shot,description,references,takes,seed\n"

    def after(*rows, flags=()):
        before = len(call(server, "history"))
        assert generate(*rows, header=header, flags=flags) == 0
        return len(call(server, "history")) - before, {path.stem: path.read_bytes() for path in out.glob("*.mp4")}

    runs, first = after("010,a toy moving {left|right},red/toy.png,3,", "020,a toy,blue/toy.png,,")
    assert (runs, sorted(first)) == (4, ["010-seed1", "010-seed2", "010-seed3", "020"])
    assert VideoFolder(out).record("010-seed2").request["prompt"] == "a toy moving right"
    assert len(VideoFolder(out).record("010-seed3").places) == 1, "also when Encode References was cached"
    (out / "010-final.mp4").write_bytes(b"mine")

    chosen = "010,a toy moving {left|right},red/toy.png,3,2"
    capsys.readouterr()
    assert after(chosen, '020,a toy,blue/toy.png,,"0,1"', flags=["--dry-run"])[1].keys() == {*first, "010-final"}
    said = capsys.readouterr().out
    assert (
        "kept     010, from 010-seed2.mp4" in said
        and "new      020-seed1" in said
        and "010-seed1.mp4 would move" in said
    )
    runs, now = after(chosen, '020,a toy,blue/toy.png,,"0,1"')
    assert runs == 1 and now.pop("020-seed1")
    assert now == {"010": first["010-seed2"], "020-seed0": first["020"], "010-final": b"mine"}
    assert sorted(path.name.split()[0] for path in (out / "earlier").glob("*.mp4")) == ["010-seed1", "010-seed3"]

    # The two shots change names, and a rejected take comes back.
    runs, now = after("020,a toy moving left,red/toy.png,,1", "010,a toy,blue/toy.png,,0")
    assert runs == 0 and now == {"020": first["010-seed1"], "010": first["020"], "010-final": b"mine"}
    assert re.findall(r"<h2>(\d+)", (out / "takes.html").read_text()) == ["020", "010"]
    runs, now = after("020,a toy,red/toy.png,,5", "010,a toy,red/toy.png,,6", flags=["--only", "010"])
    assert runs == 1 and now["020"] == first["010-seed1"] and now["010"] != first["020"]


def test_only_the_videos_of_the_shots_in_hand_are_moved(generate, server, tmp_path, capsys):
    def names(*rows, status=0):
        assert generate(*rows, header="id,prompt,references,seed,strengths\n") == status
        return sorted(path.stem for path in (tmp_path / "out").glob("*.mp4"))

    before = len(call(server, "history"))
    assert names("a,a toy,red/toy.png,0,", "b,a toy,red/toy.png,,") == ["a", "b"]
    assert len(call(server, "history")) == before + 1, "an empty seed is the workflow's own"
    assert names("a,a toy,red/toy.png,0,") == ["a", "b"], "a deleted row is not a renamed one"
    assert names("a,a toy,red/toy.png,0,", "b,a toy,lost.png,,", "c,a toy,red/toy.png,,", status=1) == ["a", "b", "c"]
    capsys.readouterr()
    assert names("a,a toy,red/toy.png,1-2,much", status=1) == ["a", "b", "c"], "a refused row keeps its old take"
    assert capsys.readouterr().err.count("Failed") == 1


def test_a_dry_run_and_the_run_agree(generate, tmp_path, capsys):
    header, rows = "id,prompt,references,batch_size\n", ["b,a toy,red/toy.png,", "a,a cat,red/toy.png,2"]
    assert generate("a,a toy,red/toy.png,", header=header) == 0
    (tmp_path / "out/b.mp4").write_bytes(b"mine")
    capsys.readouterr()
    assert generate(*rows, header=header, flags=["--dry-run"]) == 0
    *lines, total = capsys.readouterr().out.splitlines()
    assert lines == ["kept     b, from a.mp4", "new      a, a batch of 2", "b.mp4 would move to earlier/"]
    assert total.startswith("1 kept, 2 new")
    assert generate(*rows, header=header) == 0
    assert re.search(r"kept     b, from a.mp4.*Moved to earlier/b .*2 made, 1 already", capsys.readouterr().out, re.S)


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("strengths", "much", "strengths is 'much'"),
        ("start_frame", "field.jpg", "start_frames"),
        ("batch_size", "0", "batch_size is 0"),
        ("negative", "a toy @3", "mentions @3"),
    ],
)
def test_a_dry_run_refuses_what_the_run_would(generate, capsys, column, cell, cause):
    assert generate(f"a toy,red/toy.png,{cell}", header=f"prompt,references,{column}\n", flags=["--dry-run"]) == 1
    assert cause in capsys.readouterr().err


def test_a_nodes_note_reaches_the_terminal_once(generate, capsys):
    assert generate('a,"a toy @0, blurry",red/toy.png,,1-2,,') == 0
    assert capsys.readouterr().err.count("Ignored in the prompt: blurry") == 1


def test_asking_for_the_weights_unloads_nothing(generate, server):
    lora, graph = server.base / "models/loras/future.safetensors", robot(steps=2)
    save_file({"nothing": torch.zeros(1)}, lora)
    os.utime(lora, (4e9, 4e9))
    Client(server.url).run(graph)
    assert lora.name in call(server, f"saber/weights?name={lora.name}")
    for _ in range(2):  # The host unloads between runs.
        Client(server.url).run(graph)
        (last,) = call(server, "history?max_items=1").values()
        assert set(dict(last["status"]["messages"])["execution_cached"]["nodes"]) == set(graph)
    lora.unlink()


def test_a_workflow_from_windows_finds_a_model_in_a_subfolder(generate, server, tmp_path):
    (lora := server.base / "models/loras/sub/style.safetensors").parent.mkdir(exist_ok=True)
    save_file({"diffusion_model.head.head.diff_b": torch.zeros(64)}, lora)
    workflow = with_lora(small(), "sub\\style.safetensors")
    assert generate("a,a toy,red/toy.png,,1,,", workflow=workflow, flags=["--dry-run"]) == 0
    assert generate("a,a toy,red/toy.png,,1,,", workflow=workflow) == 0
    assert "sub\\style.safetensors" in VideoFolder(tmp_path / "out").record("a").weights


def test_tokens_reach_the_server_and_nothing_else(generate, server, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SABER_TOKEN", "hush1")
    sent = bytearray()

    async def scenario():
        async with cable(server, heard=sent) as (address, *_):
            return await asyncio.to_thread(generate, "a,a toy,red/toy.png,,1,,", servers=[f"{address}/?token=hush2"])

    assert asyncio.run(scenario()) == 0
    requests = re.findall(rb"(?:GET|POST|HEAD) (/\S*) HTTP/1.1\r\n(.*?)\r\n\r\n", sent, re.DOTALL)
    assert len(requests) > 5 and all(b"token=hush2" in path and b"Bearer hush1" in head for path, head in requests)
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*.*") if path.is_file())
    assert b"hush" not in written and "hush" not in "".join(capsys.readouterr())


def test_a_server_that_cannot_store_a_picture_is_reported_once(generate, server, tmp_path, capsys):
    """A folder in the file's place fails the upload as a full disk does."""
    draw(tmp_path / "full.png", "teal")
    (server.base / "input" / upload_name(tmp_path / "full.png")).mkdir(parents=True)
    assert generate("a,a toy,full.png,,1-9,,") == 1
    printed = capsys.readouterr()
    assert printed.err.count("disk may be full") == 1 and "address" not in printed.err and "9 not run" in printed.out


def test_a_server_that_goes_away_is_awaited_and_the_running_job_is_named(generate, server, capsys, monkeypatch):
    """The command is held at its first progress report until the cable is cut, however busy the machine is."""
    running, gone, missed = threading.Event(), threading.Event(), threading.Event()
    show, wait = ServerPool._show, ServerPool._await
    monkeypatch.setattr(ServerPool, "_show", lambda *args: (show(*args), running.set(), gone.wait()))
    monkeypatch.setattr(ServerPool, "_await", lambda *args: missed.set() or wait(*args))

    async def scenario():
        async with cable(server) as (address, cut, close):
            batch = asyncio.create_task(asyncio.to_thread(generate, "slow,a toy,red/toy.png,,77,,", servers=[address]))
            assert await asyncio.to_thread(running.wait, 120)
            close(), cut(), gone.set()
        assert await asyncio.to_thread(missed.wait, 120)
        async with cable(server, int(address.partition(":")[2])):
            return await batch

    assert asyncio.run(asyncio.wait_for(scenario(), 120)) == 0
    printed = capsys.readouterr()
    assert "stopped answering during jobs.csv, line 2 (slow)" in printed.err and "1 made" in printed.out


def test_a_picture_is_sent_once(server, tmp_path):
    draw(tmp_path / "a.png", "orange")
    stored = server.base / "input" / Client(server.url).upload(tmp_path / "a.png")
    written = stored.stat().st_mtime_ns
    Client(server.url).upload(shutil.copy(tmp_path / "a.png", tmp_path / "b.png"))
    assert stored.stat().st_mtime_ns == written and stored.read_bytes() == (tmp_path / "a.png").read_bytes()


def test_progress_names_the_node_and_its_step(server):
    seen = []
    Client(server.url).run(robot(steps=3, seed=71), seen.append)
    assert "Saber R2V Sampler 3/3" in map(str, seen)


def test_a_fault_after_the_previews_is_not_taken_for_success(server):
    graph = robot(steps=2)
    next(node for node in graph.values() if "steps" in node["inputs"])["inputs"]["sampler_name"] = "nonesuch"
    with pytest.raises(SaberError, match=r"Saber R2V Sampler: .*nonesuch"):
        Client(server.url).run(graph)


def test_runs_cancelled_in_the_ui_end_whether_running_or_waiting(server):
    async def scenario():
        client, started = AsyncClient(server.url), asyncio.Event()
        running = asyncio.create_task(client.run(lengthy(), lambda at: at.step and started.set()))
        await started.wait()
        waiting = asyncio.create_task(client.run(lengthy()))
        while not call(server, "queue")["queue_pending"]:
            await asyncio.sleep(0.01)
        call(server, "queue", {"clear": True})
        with pytest.raises(SaberError, match="removed from the server's queue"):
            await waiting
        call(server, "interrupt", {})
        with pytest.raises(SaberError, match="cancelled"):
            await running

    asyncio.run(asyncio.wait_for(scenario(), 120))


def test_a_stopped_client_takes_its_run_back(server):
    async def scenario():
        task = asyncio.create_task(AsyncClient(server.url).run(lengthy(), lambda at: at.step == 1 and task.cancel()))
        await asyncio.wait([task])

    asyncio.run(scenario())
    Client(server.url).run(robot(steps=2))
    stopped, _ = call(server, "history?max_items=2").values()
    assert "execution_interrupted" in dict(stopped["status"]["messages"])


def test_a_dropped_connection_is_taken_up_again_and_a_dead_server_is_reported(server):
    async def scenario():
        async with cable(server) as (address, cut, close):
            outputs = await AsyncClient(address).run(robot(steps=20, seed=72), lambda at: at.step == 1 and cut())
            assert graphs.video_entries(outputs)[0]["filename"].endswith(".mp4")
            with pytest.raises(ServerLostError):
                await AsyncClient(address).run(robot(steps=20, seed=73), lambda at: at.step and (close(), cut()))

    asyncio.run(asyncio.wait_for(scenario(), 120))
