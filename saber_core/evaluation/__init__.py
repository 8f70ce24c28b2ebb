"""Scores of generated videos, and their report."""
