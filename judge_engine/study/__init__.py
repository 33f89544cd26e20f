"""Planning and running a study, and resuming or extending an earlier one."""
