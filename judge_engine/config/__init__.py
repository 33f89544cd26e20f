"""The study file: each setting, and what it affects."""
