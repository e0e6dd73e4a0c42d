"""One what-if: the question, its controls, and its answer as words, charts and files."""
