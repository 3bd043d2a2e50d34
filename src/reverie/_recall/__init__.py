"""Reading from memory: ranked recall, answers, diagnosis and plain look-ups. Start with `recall.py`."""
