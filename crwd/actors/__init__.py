"""The actors, and the bus between them. Each receives a message, applies the policies, and sends."""
