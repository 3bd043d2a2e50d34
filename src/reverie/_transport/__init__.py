"""Transports, which carry out requests: in this process, or on a server over HTTP."""
