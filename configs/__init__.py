"""Example studies, shipped as judge_engine.examples.configs."""
