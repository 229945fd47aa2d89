"""What runs in the same process as the code, which can therefore change any of it."""
