"""The commands that are not studies."""
