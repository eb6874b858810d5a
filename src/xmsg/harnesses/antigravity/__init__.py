"""Google Antigravity. Experimental: docs/harnesses/antigravity.md says what has been run on the real thing."""
