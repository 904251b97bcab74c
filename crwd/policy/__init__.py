"""Pure decisions. Nothing here does I/O, reads a clock or starts a thread."""
