"""Operations that administer a store: access rights, API keys and maintenance."""
