"""Requests and responses, shared by the server and the client."""
