"""These tests need the nix and the stand-in nixpkgs that .ci/nix sets up, and are not collected without them."""

import os

collect_ignore_glob = [] if "XMSG_NIX" in os.environ else ["test_*.py"]
