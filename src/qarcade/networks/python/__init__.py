"""Networks written as code: imported, measured and checked."""
