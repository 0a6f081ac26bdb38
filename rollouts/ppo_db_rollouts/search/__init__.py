"""A search from saved states: it returns to a promising state, and explores from there. `search.py` is the overview."""
