"""The judgment browser: one page, as a file that holds a sample or served over a whole run."""
