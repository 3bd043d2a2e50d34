"""Evaluations of Reverie on labelled data. docs/evaluation.md describes them."""
