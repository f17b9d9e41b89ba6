"""Decides, sentence by sentence and in code, whether what a language model wrote may be shown.

Nothing is imported here: the patterns take a third of a second to compile, and an answer with no model needs few.
"""
