"""Which runs compare, and what their seeds support."""
