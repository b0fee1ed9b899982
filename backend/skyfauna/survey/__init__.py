"""The core types: a Survey, its Review (the log of verdicts), and its Count."""
