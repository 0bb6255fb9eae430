"""Which commit clang-tidy starts from."""

import os
import shutil
import subprocess
from pathlib import Path

LINT = Path(__file__).parents[2] / "tools/lint"


def test_the_base_is_the_fork_of_a_branch_or_the_work_before_the_latest(tmp_path):
    (tmp_path / "tools").mkdir()
    lint = shutil.copy(LINT, tmp_path / "tools")
    clean = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

    def run(*command, **env):
        done = subprocess.run(
            command, cwd=tmp_path, env=clean | env, capture_output=True, text=True
        )
        return done.stdout.strip()

    def commit(hour):
        date = f"@{1_800_000_000 + 3600 * hour} +0000"
        person = ["-c", "user.name=n", "-c", "user.email=n@example.com"]
        run("git", *person, "commit", "--allow-empty", "-m", "m", GIT_COMMITTER_DATE=date)
        return run("git", "rev-parse", "HEAD")

    run("git", "init")
    first = commit(0)
    assert run(lint, "base") == ""
    earlier_work, _, head = commit(1), commit(20), commit(22)
    assert run(lint, "base") == earlier_work
    run("git", "update-ref", "refs/remotes/origin/main", head)
    assert run(lint, "base") == earlier_work
    commit(23)
    assert run(lint, "base") == head
    assert run(lint, "base", BASE=first) == first
