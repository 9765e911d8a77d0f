"""The server on which results are corrected and voices named."""
