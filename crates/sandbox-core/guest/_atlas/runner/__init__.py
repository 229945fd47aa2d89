"""PID 1 of a container that runs one program at a time. None of this runs beside the code."""
