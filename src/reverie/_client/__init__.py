"""The objects that users call. Each turns a method call into a request and sends it to a transport."""
