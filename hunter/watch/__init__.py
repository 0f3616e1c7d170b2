"""Watching over machines: their use, what people are told of them, and what they cost."""
