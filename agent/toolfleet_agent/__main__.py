"""`python -m toolfleet_agent DIRECTORY`"""

from toolfleet_agent.service import AgentService
from toolfleet_api.config import AgentConfig
from toolfleet_runtime import hosting

if __name__ == "__main__":
    hosting.main(AgentService, AgentConfig)
