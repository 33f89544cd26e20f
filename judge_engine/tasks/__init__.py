"""Whose capability is known, whose is wanted, on which items, and with what truth."""
