"""What a server keeps in the record."""
