"""Label formats. One module reads and writes each."""
