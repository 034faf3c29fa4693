# Prometheus alert rules. docs/operations.md says what to do for each.
# Installs are told apart by the `namespace` label that Kubernetes service discovery adds.
groups:
  - name: sluice
    rules:
      - alert: SluiceHasNoLeader
        expr: max by (namespace) (sluice_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No actuator holds the Lease, so slices are going stale.
      - alert: SluiceActuatorIsAbsent
        expr: absent(sluice_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No actuator is being scraped.
      - alert: SluiceHasSeveralLeaders
        expr: sum by (namespace) (sluice_leader) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than one actuator is writing.
      - alert: SluiceSyncsAreFailing
        expr: |
          sum by (namespace) (rate(endpoint_slice_controller_syncs{result="error"}[5m]))
            / sum by (namespace) (rate(endpoint_slice_controller_syncs[5m])) > 0.1
          and on (namespace) sluice_leader
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over a tenth of slice syncs fail.
      - alert: SluiceSlicesAreSlow
        expr: histogram_quantile(0.99, sum by (namespace, le) (rate(sluice_slice_latency_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pod changes take over 5 s to reach their slices.
      - alert: SluiceQueueIsNotEmptying
        expr: max by (namespace) (sluice_slice_queue_depth * sluice_leader) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 100 Services have been waiting for a sync for 15 minutes.
      - alert: SluiceUpstreamIsStillWriting
        expr: max by (namespace) (sluice_slice_upstream_writing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: kube-controller-manager still writes the slices that Sluice should own.
      - alert: SluiceAuditFoundWrongSlices
        expr: sum by (namespace) (increase(sluice_slice_audit_repairs_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: An audit repaired slices that should have been right.
      - alert: SluiceRefusedAPlan
        expr: |
          sum by (namespace) (increase(sluice_slice_plans_refused_total[15m])) > 0
          or sum by (namespace) (increase(sluice_drain_plan_failures_total{cause="guard"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The actuator refused a plan that reached outside its snapshot.
      - alert: SluiceIsPlanningInProcess
        expr: sum by (namespace) (rate(sluice_plan_fallbacks_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No planner answers, and the actuator is planning for itself.
      - alert: SluiceHasNoPlanner
        expr: max by (namespace) (sluice_plan_replicas) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No planner pod is ready.
      - alert: SluicePlannerIsShedding
        expr: |
          sum by (namespace) (rate(sluice_planner_shed_total[5m]))
            / sum by (namespace) (rate(sluice_planner_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The planner refuses over 5% of calls as overload.
      - alert: SluicePlannerCannotPlan
        expr: sum by (namespace) (increase(sluice_planner_requests_total{code=~"Internal|ResourceExhausted"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A request was too large for the planner, or made it fail.
      - alert: SluiceCertificateExpiresSoon
        expr: min by (namespace) (sluice_tls_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A TLS certificate in use expires within a week.
      - alert: SluiceDrainIsBlocked
        expr: sum by (namespace) (sluice_drain_blockers{waiting_helps="false"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A drain is held by something that waiting will not cure.
      - alert: SluiceDrainIsStalled
        expr: time() - min by (namespace) (sluice_drain_stage_oldest_timestamp_seconds{stage!~"queued|drained"}) > 1800
        labels: {severity: warning}
        annotations:
          summary: A node has been in one stage of its drain for 30 minutes.
      - alert: SluiceDrainIsQueuedForLong
        expr: time() - min by (namespace) (sluice_drain_stage_oldest_timestamp_seconds{stage="queued"}) > 7200
        labels: {severity: warning}
        annotations:
          summary: A node has waited two hours for its turn to drain.
      - alert: SluiceDepartureIsStalled
        expr: time() - min by (namespace) (sluice_departure_phase_oldest_timestamp_seconds{phase=~"waiting|replacing|evicting"}) > 1800
        labels: {severity: warning}
        annotations:
          summary: A pod has waited 30 minutes for room, for a replacement or to stop.
      - alert: SluicePodIsOutOfServiceForLong
        expr: time() - min by (namespace) (sluice_departure_phase_oldest_timestamp_seconds{phase=~"withdrawing|withdrawn|returning"}) > 900
        labels: {severity: warning}
        annotations:
          summary: A pod has been out of service for 15 minutes, and is neither evicted nor back.
      - alert: SluiceDrainWritesAreFailing
        expr: sum by (namespace) (rate(sluice_drain_writes_total{result=~"refused|unknown", reason!~"Evict|Probe"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing or failing the writes of a drain or a departure.
      - alert: SluiceDrainsCannotBePlanned
        expr: sum by (namespace) (rate(sluice_drain_plan_failures_total{cause="planner"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Drains stand still for want of a plan.
      - alert: SluiceProviderIsFailing
        expr: sum by (namespace) (rate(sluice_provider_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The instance provider keeps failing, so terminations cannot end.
      - alert: SluiceWebhookIsUnreachable
        expr: max by (namespace) (sluice_admission_unreachable) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server gets no answer from Sluice's webhooks, so no pod is protected.
      # The API server's own count, which goes on when no actuator is left to report.
      - alert: SluiceWebhookFailsOpen
        expr: sum by (name) (rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]sluice[.]dev"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A webhook of Sluice's is registered, and the API server keeps going on without its answer.
      # The reasons that are left out are the operator's own choice, or give no notice that anything could use.
      - alert: SluicePodStoppedUnprotected
        expr: sum by (namespace, reason) (increase(sluice_departure_outcomes_total{outcome=~"unprotected|cut", reason!~"AdmissionOff|OptedOut|Observing|NoNotice"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A Service's pod has stopped unprotected. kubectl sluice history -A names it, with the remedy.
