"""The record: SQL tables from which every index can be rebuilt."""
