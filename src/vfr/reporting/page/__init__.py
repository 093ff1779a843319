"""Many runs on one HTML page, for `vfr report`."""
