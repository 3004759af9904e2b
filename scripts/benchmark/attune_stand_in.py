"""`attune`, with the shell command in $STAND_IN in place of its model. All that it does around the model stays."""

import asyncio
import importlib
import os
import subprocess
import sys


async def stand_in(*_: object) -> object:
    await asyncio.to_thread(subprocess.run, os.environ["STAND_IN"], shell=True, check=True)
    return workflow.AgentRunResult(result_text="Done!")


workflow = importlib.import_module("attune.workflows.fix_workflow")
workflow.FixWorkflow._run_agent_fix = stand_in
sys.exit(importlib.import_module("attune.cli_minimal").main())
