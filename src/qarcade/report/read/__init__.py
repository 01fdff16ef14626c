"""Finding run folders, and reading their logs."""
