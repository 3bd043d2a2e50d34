"""Plain values and small utilities that every layer uses."""
