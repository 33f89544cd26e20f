"""From judgments to tables: fits, errors, experiments, scores and diagnostics."""
