"""Results as tables and charts: for the terminal, as Markdown, and as one HTML page."""
