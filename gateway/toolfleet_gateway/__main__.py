from toolfleet_api.config import GatewayConfig
from toolfleet_gateway.service import Gateway
from toolfleet_runtime import hosting

hosting.main(Gateway, GatewayConfig)
