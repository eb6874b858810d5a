"""The real bus and store in one process, on virtual time, among make-believe sessions."""
