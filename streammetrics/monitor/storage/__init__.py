"""What a monitor keeps, in SQLite or PostgreSQL."""
