"""Cut out, fit and pad reference pictures."""
