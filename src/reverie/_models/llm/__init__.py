"""Language models: what one must offer, the two providers, and what they are asked."""
