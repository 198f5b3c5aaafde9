"""The parts of `lastlook.client`. They talk to the API, and import neither the store nor the web server."""
