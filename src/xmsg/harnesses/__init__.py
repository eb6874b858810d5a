"""One folder for each way into sessions. `registry` lists them; `bus/ports.py` says what each must do."""
