"""How used up a benchmark is, and how fast it is going."""
