"""`xmsg demo`: a real daemon in a scratch folder, and scripted agents that reach it as any plugin does."""
