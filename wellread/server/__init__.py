"""The HTTP server: the chat endpoint, REST, MCP and the pages.

A request passes `access`, and its route reaches data through `UserServices`, which enforces access.
"""
