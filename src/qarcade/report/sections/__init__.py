"""What a report says, as sentences, tables and figures."""
