"""One folder for each way into sessions. `registry` finds them; `bus/ports.py` says what each must do."""
