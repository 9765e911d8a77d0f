"""Who talks when, in RTTM, UEM and tables of frames."""
