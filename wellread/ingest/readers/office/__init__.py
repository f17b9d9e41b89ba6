"""What the readers of word-processor and slide formats share.

Each turns its format into the items of `content`, and `writing` or `slides` turns those into blocks. So a document
gives the same text in whichever format it was saved.
"""
