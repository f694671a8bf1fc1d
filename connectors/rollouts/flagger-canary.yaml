# Flagger promotes once the first hook answers 200, and rolls back as soon as the second does.
# Keep both: the second is called from the start of a rollout, and so tells perfward when that was.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: checkout
  namespace: shop
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: checkout}
  service: {port: 8080}
  analysis:
    interval: 1m
    threshold: 5
    stepWeight: 10
    maxWeight: 20
    webhooks:
      # The service is NAMESPACE/NAME unless `metadata` has a `service`.
      - name: perfward has passed it
        type: confirm-promotion
        url: http://perfward.perfward:9464/api/v1/gate/pass
      - name: perfward has failed it
        type: rollback
        url: http://perfward.perfward:9464/api/v1/gate/fail
