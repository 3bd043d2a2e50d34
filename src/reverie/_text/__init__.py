"""Text processing that needs no model and no store: search terms, dates, facts, redaction and prompt context."""
