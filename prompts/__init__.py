"""The built-in judge prompts, shipped as judge_engine.prompts."""
