"""The connection to the host, which every kind of PID 1 shares."""
