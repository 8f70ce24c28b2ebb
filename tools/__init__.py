"""What maintainers run, through run.py. Not part of the wheel."""
