"""What the tests run on: scratch machines, a scripted model, and drivers for xmsg and the harnesses."""
