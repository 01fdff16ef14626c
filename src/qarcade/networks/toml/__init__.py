"""Networks written as layers: parsed, followed by arithmetic, then built."""
