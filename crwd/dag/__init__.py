"""Pure scheduling logic: no module here performs I/O, reads a clock or starts a thread."""
