"""Label formats. Each has one module, which reads it and may write it."""
