"""Reading and writing tables: from bytes to rows to a header, and back."""
