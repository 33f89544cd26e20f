"""The top-level configs/ and transcripts/ folders, as they ship in the wheel."""
