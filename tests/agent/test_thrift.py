"""Each case needs an interpreter that has not imported OpenAI's SDK."""

import subprocess
import sys
from pathlib import Path

import openai.types.responses

START = "import sys; from toolfleet_agent.providers import thrift"
IMPORT = "thrift.defer_openai_types(); import openai"
NAMES = "print(*sorted(name for name in vars(sys.modules['openai.types.responses']) if name[0].isupper()))"
WHOLE = sorted(name for name in vars(openai.types.responses) if name[0].isupper())


def printed(*lines):
    command = [sys.executable, "-c", "\n".join([START, *lines])]
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2]).split("\n")


def test_the_sdks_classes_are_deferred_until_users_code_is_imported():
    user = "from toolfleet_agent.functions import module_tools; module_tools('tests.agent.own_tools')"
    before, after, _ = printed(IMPORT, NAMES, user, NAMES)
    assert not before, "After a change of the SDK, set thrift.TESTED to its version and run the agent's tests."
    assert after.split() == WHOLE


def test_another_release_of_the_sdk_is_imported_whole():
    assert printed("thrift.TESTED = '0'", IMPORT, NAMES)[0].split() == WHOLE
