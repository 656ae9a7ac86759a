"""What every layer shares: checks, arrays, threads, random streams, reports and files."""
