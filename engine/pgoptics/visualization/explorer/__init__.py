"""The explorer: an interactive page in one offline file."""
