# Health checks for Argo CD:
#   kubectl -n argocd patch configmap argocd-cm --patch-file contrib/argocd-health.yaml
data:
  resource.customizations.health.toolfleet.dev_MCPServer: &check |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not seen this spec yet."}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions) do
      conditions[condition.type] = condition
    end
    if conditions.Stalled.status == "True" then
      return {status = "Degraded", message = conditions.Stalled.message}
    elseif conditions.Reconciling.status == "True" then
      return {status = "Progressing", message = conditions.Reconciling.message}
    elseif conditions.Ready.status == "True" then
      return {status = "Healthy", message = conditions.Ready.message}
    elseif conditions.Ready.reason == "Suspended" or conditions.Ready.reason == "ScaledToZero" then
      return {status = "Suspended", message = conditions.Ready.message}
    end
    return {status = "Degraded", message = conditions.Ready.message}
  resource.customizations.health.toolfleet.dev_Agent: *check
