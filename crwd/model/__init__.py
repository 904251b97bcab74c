"""Immutable values that are journaled or sent between actors."""
