"""The profiler behind `ferrule profile` and FERRULE_PROFILE."""
