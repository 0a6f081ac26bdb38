"""Tables of results, as text, Markdown or LaTeX."""
