"""A demonstration of crwd on a sample project, with a scripted agent."""
