"""The three nouns that own the truth: a Survey, its Review, and its Count."""
