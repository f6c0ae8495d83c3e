"""Follows each request of a web app or a gRPC server, across threads and the event loop."""
