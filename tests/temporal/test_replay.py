"""Workflows that an earlier release began must replay under this one. Never edit a history: add more.

To record some, run tests/servers/test_workers.py with KEEP_HISTORIES=FOLDER.
"""

import asyncio
import json
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from wellread.temporal import workflows

FILES = sorted(Path(__file__).with_name("histories").glob("*.json"))


def history_in(file):
    kept = json.loads(file.read_text("utf-8"))
    return WorkflowHistory.from_json(kept["id"], kept["history"])


def replay(file):
    replayer = Replayer(workflows=workflows.WORKFLOWS, workflow_runner=UnsandboxedWorkflowRunner())
    return asyncio.run(replayer.replay_workflow(history_in(file)))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_recorded_history_replays(file):
    assert replay(file).replay_failure is None


def test_each_workflow_has_a_history():
    starts = (history_in(file).events[0].workflow_execution_started_event_attributes for file in FILES)
    assert {f"{each.workflow_type.name}Workflow" for each in starts} == {each.__name__ for each in workflows.WORKFLOWS}


def test_a_changed_workflow_is_caught(monkeypatch):
    stretch = workflows._run_activity

    async def after_a_pause(*arguments):
        await workflow.sleep(1)
        return await stretch(*arguments)

    monkeypatch.setattr(workflows, "_run_activity", after_a_pause)
    with pytest.raises(workflow.NondeterminismError):
        replay(next(file for file in FILES if file.stem.startswith("run")))
