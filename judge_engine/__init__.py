"""Predict model capability from the transcripts of saturated benchmarks, with LLM judges."""
