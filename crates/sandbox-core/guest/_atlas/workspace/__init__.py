"""PID 1 of a workspace: many commands at once, live files, and ports."""
