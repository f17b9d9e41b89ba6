"""What can be read from a message with no language model. The rules are English, and in doubt they keep nothing."""
