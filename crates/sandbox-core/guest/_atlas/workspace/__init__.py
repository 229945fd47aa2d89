"""PID 1 of a container that runs several programs at once, such as the browser."""
