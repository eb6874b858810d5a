"""The command line. `--help` imports every module here, so each loads what it runs only when it runs."""
