"""Users' tables, compressed files, and the files that judge-engine keeps."""
