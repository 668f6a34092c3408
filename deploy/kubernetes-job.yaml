# Checks, plans and applies a topology file. Each step runs only if the one before it succeeded.
#
#   kubectl create configmap rehop-topology --from-file=topology.yaml=topology/shop.yaml
#   kubectl create secret generic rehop-deployer \
#     --from-literal=REHOP_URL=amqp://deployer:PASSWORD@rabbitmq:5672/shop \
#     --from-literal=REHOP_MANAGEMENT_URL=http://rabbitmq:15672
#   kubectl apply -f deploy/kubernetes-job.yaml
#
# A Job runs once. To run it again, first `kubectl delete job rehop-apply`.
apiVersion: batch/v1
kind: Job
metadata:
  name: rehop-apply
spec:
  # `apply` is safe to repeat, so another try covers a broker that was restarting.
  backoffLimit: 2
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: topology
          configMap: {name: rehop-topology}
      initContainers:
        - name: check
          # Build this from the Dockerfile, and push it to your registry.
          image: &image registry.example.com/rehop:0.1.0
          args: [check, /topology/topology.yaml]
          volumeMounts: &mounts
            - {name: topology, mountPath: /topology, readOnly: true}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: plan
          image: *image
          args: [plan, /topology/topology.yaml]
          envFrom: &credentials
            - secretRef: {name: rehop-deployer}
          volumeMounts: *mounts
          securityContext: *restricted
      containers:
        - name: apply
          image: *image
          args: [apply, /topology/topology.yaml]
          envFrom: *credentials
          volumeMounts: *mounts
          securityContext: *restricted
