"""What the readers of Office and OpenDocument files share.

A reader of documents or slides parses its format into the items of `model`, and `render` turns those into blocks.
So a document gives the same text in whichever format it was saved.
"""
