"""The example corpus, shipped as judge_engine.examples.transcripts."""
