"""What a run does, as straight-line code in which each effect is a named step."""
