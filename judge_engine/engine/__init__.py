"""Scheduling, pacing, retries, budget and cache for paid calls."""
