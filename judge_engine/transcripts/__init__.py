"""Logs in, rendered text out: records, readers, the index, masking and views."""
