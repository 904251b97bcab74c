"""The user's repository, its remotes, and crwd's checkouts of it."""
