"""The durable record of every run: typed events, their store and migrations, replay, and state."""
