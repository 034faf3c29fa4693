# For `promtool test rules`. In each case the install in `bad` must alert, and the one in `good` must not.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sluice_leader{namespace="bad",pod="a"}', values: 1 0x40}
      - {series: 'sluice_leader{namespace="good",pod="a"}', values: 0x40}
      - {series: 'sluice_leader{namespace="good",pod="b"}', values: 1x40}
    alert_rule_test:
      - alertname: SluiceHasNoLeader
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations:
              summary: No actuator holds the Lease, so slices are going stale.
  - interval: 1m
    input_series:
      - {series: 'sluice_leader{namespace="bad"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: SluiceActuatorIsAbsent, eval_time: 12m, exp_alerts: []}
      - alertname: SluiceActuatorIsAbsent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No actuator is being scraped.
  - interval: 1m
    input_series:
      - {series: 'sluice_leader{namespace="bad",pod="a"}', values: 1x40}
      - {series: 'sluice_leader{namespace="bad",pod="b"}', values: 1x40}
      - {series: 'sluice_leader{namespace="good",pod="a"}', values: 0x40}
      - {series: 'sluice_leader{namespace="good",pod="b"}', values: 1x40}
    alert_rule_test:
      - alertname: SluiceHasSeveralLeaders
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations:
              summary: More than one actuator is writing.
  - interval: 1m
    input_series:
      - {series: 'endpoint_slice_controller_syncs{namespace="bad",result="error"}', values: 0+5x40}
      - {series: 'endpoint_slice_controller_syncs{namespace="bad",result="success"}', values: 0+20x40}
      - {series: 'endpoint_slice_controller_syncs{namespace="good",result="error"}', values: 0+1x40}
      - {series: 'endpoint_slice_controller_syncs{namespace="good",result="success"}', values: 0+20x40}
      - {series: 'endpoint_slice_controller_syncs{namespace="kube-system",result="error"}', values: 0+5x40}
      - {series: 'sluice_leader{namespace="bad"}', values: 1x40}
      - {series: 'sluice_leader{namespace="good"}', values: 1x40}
    alert_rule_test:
      - alertname: SluiceSyncsAreFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations:
              summary: Over a tenth of slice syncs fail.
  - interval: 1m
    input_series:
      - {series: 'sluice_slice_latency_seconds_bucket{namespace="bad",le="5"}', values: 0+90x40}
      - {series: 'sluice_slice_latency_seconds_bucket{namespace="bad",le="10"}', values: 0+100x40}
      - {series: 'sluice_slice_latency_seconds_bucket{namespace="bad",le="+Inf"}', values: 0+100x40}
      - {series: 'sluice_slice_latency_seconds_bucket{namespace="good",le="5"}', values: 0+100x40}
      - {series: 'sluice_slice_latency_seconds_bucket{namespace="good",le="10"}', values: 0+100x40}
      - {series: 'sluice_slice_latency_seconds_bucket{namespace="good",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - alertname: SluiceSlicesAreSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: Pod changes take over 5 s to reach their slices.
  - interval: 1m
    input_series:
      - {series: 'sluice_slice_queue_depth{namespace="bad"}', values: 500x40}
      - {series: 'sluice_leader{namespace="bad"}', values: 1x40}
      - {series: 'sluice_slice_queue_depth{namespace="good"}', values: 500x40}
      - {series: 'sluice_leader{namespace="good"}', values: 0x40}
    alert_rule_test:
      - alertname: SluiceQueueIsNotEmptying
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: Over 100 Services have been waiting for a sync for 15 minutes.
  - interval: 1m
    input_series:
      - {series: 'sluice_slice_upstream_writing{namespace="bad"}', values: 1x40}
      - {series: 'sluice_slice_upstream_writing{namespace="good"}', values: 1 1 0x40}
    alert_rule_test:
      - alertname: SluiceUpstreamIsStillWriting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: kube-controller-manager still writes the slices that Sluice should own.
  - interval: 1m
    input_series:
      - {series: 'sluice_slice_audit_repairs_total{namespace="bad"}', values: 0 0 1x40}
      - {series: 'sluice_slice_audit_repairs_total{namespace="good"}', values: 3x40}
    alert_rule_test:
      - alertname: SluiceAuditFoundWrongSlices
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: An audit repaired slices that should have been right.
  - interval: 1m
    input_series:
      - {series: 'sluice_slice_plans_refused_total{namespace="bad"}', values: 0x40}
      - {series: 'sluice_drain_plan_failures_total{namespace="bad",cause="guard"}', values: 0x30 1x10}
      - {series: 'sluice_slice_plans_refused_total{namespace="good"}', values: 0x40}
      - {series: 'sluice_drain_plan_failures_total{namespace="good",cause="planner"}', values: 0+1x40}
    alert_rule_test:
      - alertname: SluiceRefusedAPlan
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations:
              summary: The actuator refused a plan that reached outside its snapshot.
  - interval: 1m
    input_series:
      - {series: 'sluice_plan_fallbacks_total{namespace="bad"}', values: 0+1x40}
      - {series: 'sluice_plan_fallbacks_total{namespace="good"}', values: 0x30 9x10}
    alert_rule_test:
      - alertname: SluiceIsPlanningInProcess
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: No planner answers, and the actuator is planning for itself.
  - interval: 1m
    input_series:
      - {series: 'sluice_plan_replicas{namespace="bad"}', values: 2 0x40}
      - {series: 'sluice_plan_replicas{namespace="good"}', values: 1x40}
    alert_rule_test:
      - alertname: SluiceHasNoPlanner
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: No planner pod is ready.
  - interval: 1m
    input_series:
      - {series: 'sluice_planner_shed_total{namespace="bad"}', values: 0+10x40}
      - {series: 'sluice_planner_requests_total{namespace="bad"}', values: 0+100x40}
      - {series: 'sluice_planner_shed_total{namespace="good"}', values: 0+1x40}
      - {series: 'sluice_planner_requests_total{namespace="good"}', values: 0+100x40}
    alert_rule_test:
      - alertname: SluicePlannerIsShedding
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: The planner refuses over 5% of calls as overload.
  - interval: 1m
    input_series:
      - {series: 'sluice_planner_requests_total{namespace="bad",code="Internal"}', values: 0x30 1x10}
      - {series: 'sluice_planner_requests_total{namespace="good",code="InvalidArgument"}', values: 0+1x40}
    alert_rule_test:
      - alertname: SluicePlannerCannotPlan
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A request was too large for the planner, or made it fail.
  - interval: 1m
    input_series:
      - {series: 'sluice_tls_certificate_expiry_timestamp_seconds{namespace="bad"}', values: 500000x40}
      - {series: 'sluice_tls_certificate_expiry_timestamp_seconds{namespace="good"}', values: 5000000x40}
    alert_rule_test:
      - alertname: SluiceCertificateExpiresSoon
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A TLS certificate in use expires within a week.
  - interval: 1m
    input_series:
      - {series: 'sluice_drain_blockers{namespace="bad",waiting_helps="false"}', values: 1x40}
      - {series: 'sluice_drain_blockers{namespace="good",waiting_helps="true"}', values: 1x40}
    alert_rule_test:
      - alertname: SluiceDrainIsBlocked
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A drain is held by something that waiting will not cure.
  - interval: 1m
    input_series:
      - {series: 'sluice_drain_plan_failures_total{namespace="bad",cause="planner"}', values: 0+1x40}
      - {series: 'sluice_drain_plan_failures_total{namespace="good",cause="planner"}', values: 0x30 9x10}
    alert_rule_test:
      - alertname: SluiceDrainsCannotBePlanned
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: Drains stand still for want of a plan.
  - interval: 1m
    input_series:
      - {series: 'sluice_provider_errors_total{namespace="bad"}', values: 0+1x40}
      - {series: 'sluice_provider_errors_total{namespace="good"}', values: 0x30 9x10}
    alert_rule_test:
      - alertname: SluiceProviderIsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: The instance provider keeps failing, so terminations cannot end.
  - interval: 1m
    input_series:
      - {series: 'sluice_admission_unreachable{namespace="bad"}', values: 1x40}
      - {series: 'sluice_admission_unreachable{namespace="good"}', values: 0x37 1x3}
    alert_rule_test:
      - alertname: SluiceWebhookIsUnreachable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: The API server gets no answer from Sluice's webhooks, so no pod is protected.
  - interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="eviction.sluice.dev"}', values: 0+1x40}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="hold.sluice.dev"}', values: 0x30 9x10}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: 0+1x40}
    alert_rule_test:
      - alertname: SluiceWebhookFailsOpen
        eval_time: 40m
        exp_alerts:
          - exp_labels: {name: eviction.sluice.dev, severity: warning}
            exp_annotations:
              summary: A webhook of Sluice's is registered, and the API server keeps going on without its answer.
  - interval: 1m
    input_series:
      - {series: 'sluice_drain_stage_oldest_timestamp_seconds{namespace="bad",stage="draining_workloads"}', values: 0x130}
      - {series: 'sluice_drain_stage_oldest_timestamp_seconds{namespace="good",stage="draining_workloads"}', values: 0+60x130}
      - {series: 'sluice_drain_stage_oldest_timestamp_seconds{namespace="good",stage="drained"}', values: 0x130}
    alert_rule_test:
      - alertname: SluiceDrainIsStalled
        eval_time: 130m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A node has been in one stage of its drain for 30 minutes.
  - interval: 1m
    input_series:
      - {series: 'sluice_drain_stage_oldest_timestamp_seconds{namespace="bad",stage="queued"}', values: 0x130}
      - {series: 'sluice_drain_stage_oldest_timestamp_seconds{namespace="good",stage="queued"}', values: 0+60x130}
      - {series: 'sluice_drain_stage_oldest_timestamp_seconds{namespace="good",stage="drained"}', values: 0x130}
    alert_rule_test:
      - alertname: SluiceDrainIsQueuedForLong
        eval_time: 130m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A node has waited two hours for its turn to drain.
  - interval: 1m
    input_series:
      - {series: 'sluice_departure_phase_oldest_timestamp_seconds{namespace="bad",phase="replacing"}', values: 0x130}
      - {series: 'sluice_departure_phase_oldest_timestamp_seconds{namespace="good",phase="replacing"}', values: 0+60x130}
      - {series: 'sluice_departure_phase_oldest_timestamp_seconds{namespace="good",phase="withdrawn"}', values: 0x130}
    alert_rule_test:
      - alertname: SluiceDepartureIsStalled
        eval_time: 130m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A pod has waited 30 minutes for room, for a replacement or to stop.
  - interval: 1m
    input_series:
      - {series: 'sluice_departure_phase_oldest_timestamp_seconds{namespace="bad",phase="withdrawn"}', values: 0x130}
      - {series: 'sluice_departure_phase_oldest_timestamp_seconds{namespace="good",phase="withdrawn"}', values: 0+60x130}
      - {series: 'sluice_departure_phase_oldest_timestamp_seconds{namespace="good",phase="waiting"}', values: 0x130}
    alert_rule_test:
      - alertname: SluicePodIsOutOfServiceForLong
        eval_time: 130m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: A pod has been out of service for 15 minutes, and is neither evicted nor back.
  - interval: 1m
    input_series:
      - {series: 'sluice_drain_writes_total{namespace="bad",reason="Cordon",result="refused"}', values: 0+4x40}
      - {series: 'sluice_drain_writes_total{namespace="good",reason="Probe",result="refused"}', values: 0+4x40}
    alert_rule_test:
      - alertname: SluiceDrainWritesAreFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: The API server keeps refusing or failing the writes of a drain or a departure.
  - interval: 1m
    input_series:
      - {series: 'sluice_departure_outcomes_total{namespace="bad",outcome="unprotected",reason="NoReplacement"}', values: 0x30 1x10}
      - {series: 'sluice_departure_outcomes_total{namespace="good",outcome="unprotected",reason="Observing"}', values: 0+1x40}
      - {series: 'sluice_departure_outcomes_total{namespace="good",outcome="protected",reason="Withdrawn"}', values: 0+1x40}
    alert_rule_test:
      - alertname: SluicePodStoppedUnprotected
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: bad, reason: NoReplacement, severity: warning}
            exp_annotations:
              summary: A Service's pod has stopped unprotected. kubectl sluice history -A names it, with the remedy.
