"""Generated from call.proto when the package is built."""
