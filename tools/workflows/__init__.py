"""The one source of the files in workflows/."""
