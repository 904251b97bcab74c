"""Read models: a run's state and events, as the responses that clients get. Nothing here changes a state."""
