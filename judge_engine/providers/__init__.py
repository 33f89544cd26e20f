"""One attempt against one API: requests, replies, prices and error classes."""
