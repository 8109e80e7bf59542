"""The bench: replay, live suites, comparison arms and reports."""
