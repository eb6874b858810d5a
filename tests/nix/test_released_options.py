"""A configuration that sets every option of a release still evaluates, to the same values."""

import json

import pytest

from tests.contract.compare import broken
from tests.contract.releases import RELEASES, recorded
from tests.nix.driver import evaluate


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(("kind", "top"), [("home", "programs"), ("nixos", "services")])
def test_every_released_option_is_still_taken(release, kind, top):
    examples = recorded(release, "examples")
    options = examples[f"{top}.xmsg"] | {"settings": examples["settings"]}
    package = 'pkgs.git // { meta.mainProgram = "git"; }'  # any that needs no build
    chosen = f"builtins.fromJSON {json.dumps(json.dumps(options))} // {{ package = {package}; }}"
    config = evaluate(kind, f"{top}.xmsg = {chosen};")[top]["xmsg"]

    assert not broken(options["settings"]["federation"].pop("peers")[0], config["settings"]["federation"]["peers"][0])
    assert not broken(options, config)
    for name, harness in options.get("harnesses", {}).items():
        assert set(harness["skip"]) <= config["harnesses"][name]["pieces"].keys()
