"""Looking after a whole home: backups, the doctor, health checks, purges and migration."""
