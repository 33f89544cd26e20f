"""One module for each wire format: a request in, a body out; a body in, an answer out."""
