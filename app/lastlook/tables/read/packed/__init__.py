"""What runs in the unpacking process. Each module's `write` fills a folder and says what it found."""
