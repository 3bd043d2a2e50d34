"""Operations that change a store."""
