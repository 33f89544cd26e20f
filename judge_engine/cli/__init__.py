"""Commands, progress and exit codes. Computes nothing."""
