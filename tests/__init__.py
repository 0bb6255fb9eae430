import os

# Before any library that reports its usage is loaded, here or in a child process.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
