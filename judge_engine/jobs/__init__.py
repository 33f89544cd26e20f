"""The jobs: what each asks of the judges, and what it makes of their answers."""
