"""The web pages. They call the same functions as the command line."""
