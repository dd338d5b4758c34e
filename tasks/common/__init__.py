"""What tasks share: downloads and limited subprocesses."""
