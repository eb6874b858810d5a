"""A worker's worktree is ready to work in, and goes again without loss."""

from pathlib import Path

import pytest

from tests.rig import workers
from tests.rig.node import refused
from tests.rig.workers import branches, git, worktrees

pytestmark = pytest.mark.needs("git", "tmux")


@pytest.fixture(autouse=True)
def repository(world):
    workers.install_stand_in(world)
    workers.make_repository(world)


def start(node, branch="fix/cents", **fields):
    started = node.call("start", harness="claude", text="a task", cwd=str(node.world.work), worktree=branch, **fields)
    return started, Path(started["cwd"])


def add_submodule(world):
    """One whose origin has gone, and whose commit was never pushed."""
    workers.make_repository(world, origin := world.root / "origin")
    git(world, "-c", "protocol.file.allow=always", "submodule", "add", str(origin), "my lib")
    (world.work / "my lib/code.py").write_text("unpushed")
    git(world, "-C", "my lib", "checkout", "--detach")
    for folder in ("my lib", "."):
        git(world, "-C", folder, "add", "--all")
        git(world, "-C", folder, "commit", "-m", "use it")
    origin.rename(world.root / "gone")
    return origin


def test_it_has_submodules_and_included_files_and_what_it_lacks_is_named(node, world):
    (world.work / ".gitignore").write_text(".env\nlocal/\nbuild/\n")
    (world.work / ".worktreeinclude").write_bytes("\ufeff.env\r\n# keys\r\nlocal/\r\n".encode())
    (world.work / "cart.py").write_text("committed")
    origin = add_submodule(world)
    for name in (".env", "local/my key", "build/out", "cart.py", "nöte.txt"):
        (world.work / name).parent.mkdir(exist_ok=True)
        (world.work / name).write_text(name)
    (world.work / ".env").chmod(0o600)

    started, folder = start(node)
    assert (folder / "my lib/code.py").read_text() == "unpushed"
    assert git(world, "-C", str(folder / "my lib"), "remote", "get-url", "origin").strip() == str(origin)
    assert [(folder / name).exists() for name in (".env", "local/my key", "build")] == [True, True, False]
    assert (folder / ".env").stat().st_mode & 0o777 == 0o600
    assert (started["left_behind"], started.get("faults")) == (["cart.py", "nöte.txt"], None)

    assert node.cli("close", "fix/cents", "--remove")["removed"]
    assert (worktrees(world), folder.exists()) == ([], False)
    git(world, "branch", "--delete", "fix/cents")


def test_an_existing_branch_is_taken_as_it_is_also_from_a_remote(node, world):
    commit = git(world, "commit-tree", "-m", "theirs", "-p", "HEAD", "HEAD^{tree}").strip()
    git(world, "branch", "local", commit)
    git(world, "update-ref", "refs/remotes/origin/fetched", commit)
    for branch in ("local", "fetched"):
        started, folder = start(node, branch)
        assert (started["branch"], git(world, "-C", str(folder), "rev-parse", "HEAD").strip()) == (branch, commit)
    with refused("conflict"):
        start(node, "local")
    assert len(worktrees(world)) == 2


def test_a_failing_hook_is_named_and_the_worker_starts(node, world):
    workers.hook(world, "post-checkout", "echo 'no node_modules' >&2; exit 3")
    started, _ = start(node)
    assert started["faults"] == ["The post-checkout hook exited with 3: 'no node_modules'."]
    node.wait_status(started["address"])


def test_a_failing_checkout_leaves_nothing(node, world):
    (world.work / ".gitattributes").write_text("* filter=large\n")
    git(world, "add", ".")
    git(world, "commit", "-m", "filtered")
    git(world, "config", "filter.large.smudge", "false")
    git(world, "config", "filter.large.required", "true")
    with refused("conflict"):
        start(node)
    assert (branches(world), worktrees(world)) == (["main"], [])

    git(world, "config", "--remove-section", "filter.large")
    assert start(node)[0]["branch"] == "fix/cents"


def test_close_names_uncommitted_files_and_removes_nothing_that_would_be_lost(node, world, claude):
    add_submodule(world)
    git(world, "config", "status.showUntrackedFiles", "no")
    started, folder = start(node)
    (folder / "draft.py").touch()
    assert "Not committed: draft.py" in node.run("close", "fix/cents").stdout

    def kept(why):
        with refused("conflict") as caught:
            node.call("close", target=started["address"], remove=True)
        assert why in caught.value.error["detail"]
        assert folder.exists()

    def there(*arguments):
        return git(world, "-C", str(folder), *arguments)

    kept("uncommitted files: draft.py")
    there("checkout", "--detach")
    there("-C", "my lib", "commit", "--allow-empty", "-m", "only here")
    there("add", "--all")
    there("commit", "-m", "draft")
    kept("on no branch")
    there("checkout", "-B", "fix/cents")
    kept("nowhere else: my lib")
    there("-C", "my lib", "update-ref", "refs/remotes/origin/pushed", "HEAD")
    visitor = claude("Visitor", cwd=folder)
    kept("still open")
    visitor.stop()
    node.wait_status(visitor.id, "parked")

    assert node.call("close", target=started["address"], remove=True)["branch"] == "fix/cents"
    assert git(world, "log", "-1", "--format=%s", "fix/cents") == "draft\n"
    with refused("bad_request") as caught:
        node.call("start", resume=started["address"])
    assert "worktree has been removed" in caught.value.remedy


def test_a_worker_is_closed_although_its_repository_has_gone(node, world):
    started, folder = start(node)
    (world.work / ".git").rename(world.root / "gone")
    with refused("conflict") as caught:
        node.call("close", target=started["address"], remove=True)
    assert caught.value.error["detail"].startswith("It is closed, but")
    assert (node.recipients()[started["address"]]["status"], folder.exists()) == ("parked", True)


def test_only_a_worktree_of_xmsgs_is_removed(node, world):
    git(world, "worktree", "add", str(theirs := world.root / "theirs"))
    started = node.call("start", harness="claude", text="a task", cwd=str(theirs))
    with refused("bad_request"):
        node.call("close", target=started["address"], remove=True)
    assert node.recipients()[started["address"]]["status"] != "parked"
