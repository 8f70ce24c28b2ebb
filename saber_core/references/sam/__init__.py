"""Find a subject with Segment Anything."""
