"""Operations that move a store's data out and in, and check it."""
