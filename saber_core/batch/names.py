"""The names of a shot's videos."""


def seed_id(shot: str, seed: int | None) -> str:
    """Of one of several takes."""
    return f"{shot}-seed{seed}"


def take_id(job_id: str, index: int) -> str:
    """Of a video of a batch, counted from 0."""
    return f"{job_id}-batch{index + 1}" if index else job_id
