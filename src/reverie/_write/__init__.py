"""Operations that change records. Start at `remember.py`, which lists the steps of a write."""
