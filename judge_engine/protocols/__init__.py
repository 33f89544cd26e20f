"""Tasks, the signals read from their evidence, and calibrated predictions."""
