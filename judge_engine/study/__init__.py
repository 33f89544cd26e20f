"""From a study file to a run folder: the steps of the pipeline, in order."""
