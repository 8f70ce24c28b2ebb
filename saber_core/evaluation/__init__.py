"""Batch runs over HTTP, and their scores."""
