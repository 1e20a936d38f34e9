"""The local backend: processes of this machine."""
