# Asks perfward every minute, until the rollout passes or fails. `pending` is neither, so it counts as inconclusive,
# and after 90 of those the rollout pauses for a person. It needs Argo Rollouts 1.8, for consecutiveSuccessLimit.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: perfward
spec:
  args:
    - name: service  # as perfward names it, such as shop/checkout
    - name: rollout  # valueFrom: {podTemplateHashValue: Latest}
    - name: url
      value: http://perfward.perfward:9464
  metrics:
    - name: gate
      interval: 1m
      count: 91
      successCondition: result == "pass"
      failureCondition: result == "fail"
      consecutiveSuccessLimit: 1
      failureLimit: 0
      inconclusiveLimit: 90
      consecutiveErrorLimit: 540  # 90 minutes with no answer, at the soonest. With the default of 4, a restart aborts.
      provider:
        web:
          url: "{{ args.url }}/api/v1/gate?service={{ args.service }}&rollout={{ args.rollout }}"
          jsonPath: "{$.result}"
