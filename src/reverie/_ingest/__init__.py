"""Operations that store a document's passages and keep them in step with its file."""
