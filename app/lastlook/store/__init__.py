"""The workspace: database, job queue, stored files and the locked test rows."""
