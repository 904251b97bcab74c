"""Terminal interaction: output, exit codes, shell completion and following a run."""
