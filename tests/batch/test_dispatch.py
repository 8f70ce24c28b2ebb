"""How jobs are shared among servers. Here a server is only a name, and work is a number of turns of the loop."""

import asyncio
from collections import Counter

from saber_r2v.saber_core.batch.client import ServerLostError
from saber_r2v.saber_core.batch.dispatch import Dispatcher


def dispatch(jobs, turns, dead=(), returning=False):
    """Returns the server of each finished job, the jobs left, the losses reported and each server's peak load."""
    done, lost, held, peak = {}, [], Counter(), Counter()

    async def work(server, job):
        held[server] += 1
        peak[server] = max(peak[server], held[server])
        for _ in range(turns[server]):
            await asyncio.sleep(0)
        held[server] -= 1
        if server in dead:
            raise ServerLostError(server)
        assert job not in done
        done[job] = server

    async def on_lost(server, error):
        lost.append(error)
        if returning:
            dead.remove(server)
        return returning

    left = asyncio.run(Dispatcher(range(jobs), list(turns), work, on_lost).run())
    return done, left, [str(error) for error in lost], peak


def test_each_server_has_its_next_job_waiting_and_the_quick_one_does_more():
    done, _, _, peak = dispatch(40, {"quick": 10, "slow": 40})
    assert len(done) == 40 and peak == {"quick": 2, "slow": 2}
    assert Counter(done.values())["quick"] >= 28


def test_no_job_waits_behind_another_while_a_server_is_free():
    assert dispatch(3, {"quick": 5, "slow": 50})[0] == {0: "quick", 1: "slow", 2: "quick"}


def test_a_server_that_dies_after_the_others_ran_dry_still_hands_over():
    done, left, lost, _ = dispatch(6, {"sound": 1, "dying": 200}, dead=["dying"])
    assert (done, left, lost) == (dict.fromkeys(range(6), "sound"), [], ["dying"])


def test_with_no_server_left_the_jobs_come_back():
    done, left, lost, _ = dispatch(6, {"a": 1, "b": 3}, dead=["a", "b"])
    assert (done, sorted(left), lost) == ({}, list(range(6)), ["a", "b"])


def test_the_only_server_is_used_again_when_it_comes_back():
    done, left, lost, _ = dispatch(6, {"a": 1}, dead=["a"], returning=True)
    assert (len(done), left, lost) == (6, [], ["a"])
