"""The messages of the protocol. The build generates them from the .proto files."""
