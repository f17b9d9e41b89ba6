"""Looking after a whole home: backups, restores and the doctor."""
