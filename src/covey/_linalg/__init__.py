"""Linear algebra that stays accurate on columns far from zero."""
