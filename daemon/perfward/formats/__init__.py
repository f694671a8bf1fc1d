"""Readers and writers of the files and messages that users supply."""
