"""What a trained agent does and scores, and what others have published."""
