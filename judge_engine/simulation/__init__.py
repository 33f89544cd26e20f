"""The example corpus, the simulated judge and its server."""
