"""A synthetic bank batch with prices and history, from seeded generators."""
