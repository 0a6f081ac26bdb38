"""Tables of results, for the terminal, Markdown, LaTeX, CSV, JSON and pandas."""
