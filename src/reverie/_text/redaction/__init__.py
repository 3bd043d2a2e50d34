"""Rules that find credentials in a text. Each takes time in line with the text's length."""
