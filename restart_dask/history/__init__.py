"""Raw tries made into a clean history: each once, on its batch day."""
