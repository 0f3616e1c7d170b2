"""What people type and press. The service decides what is allowed, on every command and click."""
