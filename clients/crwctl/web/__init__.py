"""`crwctl web`: a read-only page of the runs, served on loopback."""
