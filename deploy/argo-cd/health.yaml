# Makes Argo CD count a managed StatefulSet or Deployment as Progressing until its surplus pods have drained, so that
# a later sync wave waits. A health check replaces Argo CD's own for the whole kind, so these have its rules too.
#
#   kubectl patch configmap argocd-cm --namespace argocd --type merge --patch-file deploy/argo-cd/health.yaml
data:
  resource.customizations.health.apps_StatefulSet: |
    local spec, status = obj.spec, obj.status or {}
    local function waiting(what) return {status = "Progressing", message = "Waiting for " .. what} end
    local is_managed = (spec.template.metadata.labels or {})["drainwell.dev/enabled"] ~= nil
    local declared = is_managed and tonumber((obj.metadata.annotations or {})["drainwell.dev/replicas"] or "")
    local size, rolling = declared or spec.replicas, spec.updateStrategy.rollingUpdate

    if (status.observedGeneration or 0) < obj.metadata.generation then
      return waiting("the controller to see the new spec")
    elseif is_managed and (status.replicas or 0) > size then
      return waiting("the surplus pods to drain")
    elseif (status.readyReplicas or 0) < size then
      return waiting("every pod to be Ready")
    elseif spec.updateStrategy.type == "OnDelete" then
      return {status = "Healthy"}
    elseif rolling and (status.updatedReplicas or 0) < size - (rolling.partition or size) then
      return waiting("the update")
    elseif not rolling and status.updateRevision ~= status.currentRevision then
      return waiting("the update")
    end
    return {status = "Healthy"}
  resource.customizations.health.apps_Deployment: |
    local spec, status = obj.spec, obj.status or {}
    local function waiting(what) return {status = "Progressing", message = "Waiting for " .. what} end
    local is_managed = (spec.template.metadata.labels or {})["drainwell.dev/enabled"] ~= nil
    local declared = is_managed and tonumber((obj.metadata.annotations or {})["drainwell.dev/replicas"] or "")
    local size, pods, updated = declared or spec.replicas, status.replicas or 0, status.updatedReplicas or 0

    if spec.paused then
      return {status = "Suspended", message = "The Deployment is paused"}
    elseif (status.observedGeneration or 0) < obj.metadata.generation then
      return waiting("the controller to see the new spec")
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.reason == "ProgressDeadlineExceeded" then
        return {status = "Degraded", message = "The progress deadline has passed"}
      end
    end
    if updated < size or pods > updated then
      return waiting("the update")
    elseif is_managed and pods > size then
      return waiting("the surplus pods to drain")
    elseif (status.availableReplicas or 0) < updated then
      return waiting("every pod to be available")
    end
    return {status = "Healthy"}
